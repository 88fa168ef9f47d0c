//! What a server saves when it is told to stop.

use rustix::process::Signal;
use support::{Server, Value};

use super::folder::Folder;
use super::ledger::Ledger;
use super::{WITH_RULE, run_all};
use crate::server::{fill, words};

#[derive(Clone, Copy, Debug)]
pub enum Stop {
    Command(&'static str),
    Signal(Signal),
}

const SHUTDOWN: Stop = Stop::Command("SHUTDOWN");
const SIGTERM: Stop = Stop::Signal(Signal::TERM);

impl Stop {
    #[track_caller]
    pub fn end(self, server: &mut Server) {
        let mut client = server.client();
        match self {
            Self::Command(line) => client.send(&words(line)),
            Self::Signal(signal) => server.signal(signal),
        }
        assert!(server.wait_for_exit().success(), "{self:?}");
    }
}

#[test]
fn stopping_saves_if_there_are_rules_or_if_it_is_asked_to() {
    let cases = [
        (WITH_RULE, SHUTDOWN, true),
        (WITH_RULE, SIGTERM, true),
        (WITH_RULE, Stop::Signal(Signal::INT), true),
        (WITH_RULE, Stop::Command("SHUTDOWN NOSAVE"), false),
        (&[], SHUTDOWN, false),
        (&[], SIGTERM, false),
        (&[], Stop::Command("SHUTDOWN SAVE"), true),
    ];
    for (args, stop, saves) in cases {
        let folder = Folder::new();
        let (mut server, mut client) = folder.start(args);
        run_all(&mut client, &["SET a 1"]);
        stop.end(&mut server);
        assert_eq!(folder.rdb().exists(), saves, "{args:?} {stop:?}");
        let (_server, mut client) = folder.start(&[]);
        assert_eq!(client.run("DBSIZE"), Value::Int(saves.into()));
    }
}

#[test]
fn no_write_that_is_acknowledged_while_stopping_is_lost() {
    let logged = &["--appendonly", "yes", "--appendfsync", "no"][..];
    for (args, busy_with) in [(WITH_RULE, "BGSAVE"), (logged, "BGREWRITEAOF")] {
        let folder = Folder::new();
        let (mut server, mut client) = folder.start(args);
        let mut ledger = Ledger::open(&mut client, 3);
        fill(&mut client, "key", 0..20_000, "");
        for (stop, first) in [
            (SHUTDOWN, "PING"),
            (SIGTERM, "PING"),
            (SHUTDOWN, busy_with),
            (SIGTERM, busy_with),
        ] {
            ledger.write_until_killed(server, |server, progress| {
                progress.wait_for_more(200);
                run_all(&mut client, &[first]);
                stop.end(server);
            });
            (server, client) = folder.start(args);
            ledger.audit(&mut client);
        }
    }
}

#[test]
fn stopping_during_a_snapshot_leaves_no_temporary_file() {
    let folder = Folder::new();
    let (mut server, mut client) = folder.start(WITH_RULE);
    fill(&mut client, "key", 0..100_000, "");
    run_all(&mut client, &["BGSAVE"]);
    Stop::Command("SHUTDOWN NOSAVE").end(&mut server);
    let names: Vec<_> = folder.files().into_keys().collect();
    assert!(names.iter().all(|name| *name == folder.rdb()), "{names:?}");
}
