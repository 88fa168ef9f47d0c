//! `nodes.conf`.

use fastrand::Rng;

use super::{damage, settings};
use crate::state::cluster::{Damage, Saved, View};

/// Each capital letter stands for an id.
const SAMPLE: &str = "\
A 10.0.0.1:7001@17001,one.test,tls-port=8001,nodename=first,shard-id=D master - 0 0 3 disconnected 5 10-19
B ::1:7002@17002,,tls-port=0,shard-id=D slave,fail,nofailover A 0 0 3 disconnected
C 10.0.0.3:0@0,,tls-port=0,shard-id=F myself,master - 0 0 4 connected 0-4 20-16383 [3->-A] [12-<-A]
vars currentEpoch 9 lastVoteEpoch 7
";

fn with_ids(text: &str) -> String {
    let expand = |text: String, letter: char| {
        text.replace(letter, &letter.to_ascii_lowercase().to_string().repeat(40))
    };
    "ABCDF".chars().fold(text.into(), expand)
}

fn rewritten(file: &[u8], is_encrypted: bool) -> Result<String, Damage> {
    let saved = Saved::parse(file, is_encrypted)?;
    Ok(View::new(saved, settings(is_encrypted), 1, 1).to_file())
}

#[test]
fn a_file_is_written_as_it_was_read_whatever_its_line_ends() {
    let file = with_ids(SAMPLE);
    for ending in ["\n", "\r\n", " \n\n\t\r\n"] {
        assert_eq!(
            rewritten(file.replace('\n', ending).as_bytes(), false).as_ref(),
            Ok(&file)
        );
    }
    assert_eq!(Saved::parse(b"\r\n\n", false), Ok(None));
}

#[test]
fn the_file_is_the_same_when_the_bus_is_encrypted() {
    let file = with_ids(SAMPLE);
    let saved = Saved::parse(file.as_bytes(), true).unwrap().unwrap();
    assert_eq!(saved.nodes[0].address.port, 8001);
    let other_way = file.replace(
        "7001@17001,one.test,tls-port=8001",
        "8001@17001,one.test,tcp-port=7001",
    );
    for text in [&file, &other_way] {
        assert_eq!(rewritten(text.as_bytes(), true).as_ref(), Ok(&file));
    }
}

#[test]
fn the_lines_of_older_versions_are_read() {
    let file = with_ids(
        "A 10.0.0.1:7001 master - 0 0 1 connected 1\nC :0@0 myself,slave A 0 0 1 connected\nvars currentEpoch 1",
    );
    let expected = with_ids("A 10.0.0.1:7001@17001,,tls-port=0,shard-id=A master");
    assert!(
        rewritten(file.as_bytes(), false)
            .unwrap()
            .starts_with(&expected)
    );
}

#[test]
fn damage_is_reported_with_its_line() {
    for (good, bad, line) in [
        ("10-19", "19-10", 1),
        ("7001@", "70001@", 1),
        ("fail,", "frail,", 2),
        ("B ::1", "A ::1", 2),
        ("nofailover A", "nofailover B", 2),
        ("0-4", "0-5", 3),
        ("[12-<-A]", "[12-<-A", 3),
        ("myself,", "", 4),
        (" 7\n", "\n", 4),
    ] {
        let file = with_ids(&SAMPLE.replace(good, bad));
        assert_eq!(
            rewritten(file.as_bytes(), false).map_err(|it| it.line),
            Err(line),
            "{bad}"
        );
    }
}

#[test]
fn whatever_is_accepted_can_be_written_and_read_again() {
    let rng = &mut Rng::with_seed(2);
    let mut accepted = 0;
    for _ in 0..3000 {
        let mut file = with_ids(SAMPLE).into_bytes();
        damage(&mut file, rng);
        if let Ok(written) = rewritten(&file, false) {
            assert!(rewritten(written.as_bytes(), false).is_ok(), "{written}");
            accepted += 1;
        }
    }
    assert!((100..2900).contains(&accepted));
}

#[test]
fn a_file_that_is_cut_short_or_has_this_node_in_a_handshake_is_refused() {
    let file = with_ids(SAMPLE);
    let cuts = (1..file.find("vars").unwrap()).map(|len| file[..len].to_owned());
    for text in cuts.chain([file.replace("myself", "myself,handshake")]) {
        assert!(Saved::parse(text.as_bytes(), false).is_err(), "{text}");
    }
}
