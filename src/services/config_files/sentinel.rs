//! Writes a Sentinel's state into its configuration file. A line that is still true stays as the operator wrote
//! it.

use indexmap::IndexMap;

use super::rewrite::{append, ending_of, read_old, revise_for_sentinel};
use crate::config::Config;
use crate::config::lines::{lines, words_of};
use crate::config::sentinel::{Line, OptionSpec, Options, SentinelState, Words};
use crate::config::users::Users;
use crate::config::values::Parsed;
use crate::resp::quote_word;
use crate::state::persistence::files::replace_operator_file;

/// Returns once the file is synced. A link is followed, so that it stays a link.
pub fn save_sentinel(config: &Config, users: &Users, state: &SentinelState) -> Parsed<()> {
    let path = config.file.as_ref().ok_or("there is no file")?;
    let path = &path.canonicalize().unwrap_or(path.into());
    let old = read_old(path)?;
    // An operator's mistake elsewhere in the file must not keep a vote from being saved.
    let revised = revise_for_sentinel(&old, config, users, path).unwrap_or_else(|cause| {
        tracing::warn!("Only the sentinel lines of the file are brought up to date: {cause}");
        old
    });
    replace_operator_file(path, &with_state(&revised, state))
}

fn with_state(old: &[u8], state: &SentinelState) -> Vec<u8> {
    let ending = ending_of(old);
    let wanted = state.lines().into_iter();
    let mut wanted: IndexMap<_, _> = wanted
        .map(|line| (subject(&line.words), Some(line)))
        .collect();
    let mut new = Vec::new();
    for line in lines(old) {
        let mut words = words_of(line).unwrap_or_default();
        words
            .iter_mut()
            .take(2)
            .for_each(|word| word.make_ascii_lowercase());
        match words.split_first() {
            Some((first, words)) if first == b"sentinel" => {
                match wanted.get_mut(&subject(words)).and_then(Option::take) {
                    Some(same) if same.words == words => new.extend(line),
                    Some(changed) => new.extend(written(&changed, ending)),
                    None => {}
                }
            }
            _ => new.extend(line),
        }
    }
    let added = wanted.values().flatten().filter(|line| !line.is_implied);
    let added: Vec<_> = added.flat_map(|line| written(line, ending)).collect();
    append(new, added, ending)
}

/// The leading words that identify a line, without its value.
fn subject(words: &[Vec<u8>]) -> Words {
    let len = match words.first().map_or(&[][..], Vec::as_slice) {
        b"myid" | b"current-epoch" => 1,
        b"rename-command" => 3,
        b"known-replica" | b"known-sentinel" => words.len(),
        option if OptionSpec::find(Options::SPECS, option).is_some() => 1,
        _ => 2,
    };
    words.iter().take(len).cloned().collect()
}

fn written(line: &Line, ending: &str) -> Vec<u8> {
    let words: Vec<_> = line.words.iter().map(|word| quote_word(word)).collect();
    format!("sentinel {}{ending}", words.join(" ")).into_bytes()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::config::reader::Reader;
    use crate::config::sentinel::HostPort;
    use crate::config::tests::MACHINE;

    fn read(text: &[u8]) -> Parsed<SentinelState> {
        let mut reader = Reader::new(MACHINE, "/".into());
        reader.become_sentinel();
        reader.read(Path::new("s.conf"), text)?;
        Ok(reader.finish()?.sentinel.unwrap())
    }

    const FILE: &str = "# Ours\r\nSENTINEL  Parallel-Syncs m 1\r\nsentinel monitor m ::1 1 2\r\n\
        sentinel known-slave m 10.0.0.2 2\r\nport 1";

    #[test]
    fn true_lines_stay_as_they_are_and_the_state_is_read_back() {
        let mut state = read(FILE.as_bytes()).unwrap();
        state.id = "a".repeat(40);
        let group = state.groups.get_mut("m").unwrap();
        group.primary = HostPort::parse(b"10.0.0.3", b"3").unwrap();
        group.options.password = b"two words\n\0\xff\"".to_vec();
        group.options.rename(b"config", b"other").unwrap();
        group
            .sentinels
            .insert("b".repeat(40), group.primary.clone());

        let new = with_state(FILE.as_bytes(), &state);
        let start = "# Ours\r\nSENTINEL  Parallel-Syncs m 1\r\n\
            sentinel monitor m 10.0.0.3 3 2\r\nport 1\r\n";
        assert!(new.starts_with(start.as_bytes()), "{}", new.escape_ascii());
        assert_eq!(read(&new).as_ref(), Ok(&state));
        assert_eq!(with_state(&new, &state), new);
    }

    #[test]
    fn a_mistake_is_given_with_its_line() {
        for (line, cause) in [
            ("monitor m ::1 1 2", "Duplicate master name."),
            ("monitor n ::1 1 0", "Quorum must be"),
            ("monitor n ::1 65536 1", "Invalid port"),
            ("monitor a,b ::1 1 1", "A master name"),
            ("monitor n db.example 1 1", "a host name needs"),
            ("auth-pass n secret", "no 'sentinel monitor' line"),
            ("down-after-milliseconds m 0", "argument must be between"),
            ("myid short", "an id is"),
            ("monitor", "unknown option"),
        ] {
            let error = read(format!("{FILE}\nsentinel {line}").as_bytes()).unwrap_err();
            let start = format!("s.conf, line 6: sentinel: {cause}");
            assert!(error.starts_with(&start), "{error}");
        }
    }
}
