//! Reading and rewriting, without a server.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use tempfile::TempDir;

use super::reader::Reader;
use super::users::{DEFAULT_USER, User};
use super::*;
use crate::services::config_files::rewrite;

pub const MACHINE: Machine = Machine {
    cores: 4,
    open_files: 1024,
};

fn from_words(words: &[&str]) -> Result<Config, String> {
    match from_command_line(words.iter().map(OsString::from), MACHINE)? {
        Invocation::Serve(config) => Ok(*config),
        _ => panic!("it would not serve"),
    }
}

fn from_text(text: &str) -> Result<Config, String> {
    let mut reader = Reader::new(MACHINE, PathBuf::new());
    reader.read(Path::new("x.conf"), text.as_bytes())?;
    reader.finish()
}

/// A folder with these files, whose `main.conf` is read from within it.
fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

fn from_folder(folder: &TempDir) -> Result<Config, String> {
    let mut reader = Reader::new(MACHINE, folder.path().into());
    reader.read_file(&folder.path().join("main.conf"))?;
    reader.finish()
}

fn shown(config: &Config, name: &str) -> String {
    String::from_utf8(Setting::find(name.as_bytes()).unwrap().get(config)).unwrap()
}

/// Makes the changes, rewrites `main.conf`, and returns its text.
fn rewritten(folder: &TempDir, changes: &[(&str, &[u8])]) -> String {
    let mut config = from_folder(folder).unwrap();
    let path = folder.path().join("main.conf");
    config.dir = folder.path().canonicalize().unwrap();
    for (name, value) in changes {
        Setting::find(name.as_bytes())
            .unwrap()
            .set(&mut config, value)
            .unwrap();
    }
    let mut users = config.users();
    if changes.iter().any(|(name, _)| *name == "requirepass") {
        let user = User::default_with(&config.requirepass);
        users.insert(DEFAULT_USER.into(), user.into());
    }
    rewrite(&config, &users, &path).unwrap();
    fs::read_to_string(path).unwrap()
}

#[test]
fn options_may_be_several_words_hyphenated_or_empty() {
    let line = "--BIND 127.0.0.1 -::1 --save --list-max-ziplist-size -3 --requirepass --x \
                --port 1 --port=2 --proto-max-bulk-len 2MB";
    let mut words: Vec<_> = line.split(' ').collect();
    words.extend(["--timeout 7", "--shutdown-on-sigint", "FORCE nosave"]);
    let config = from_words(&words).unwrap();
    assert_eq!(shown(&config, "bind"), "127.0.0.1 -::1");
    assert_eq!(shown(&config, "save"), "");
    assert_eq!(shown(&config, "list-max-listpack-size"), "-3");
    assert_eq!(shown(&config, "shutdown-on-sigint"), "nosave force");
    assert_eq!((config.port, config.data.max_string_len), (2, 2 << 20));
    assert_eq!(
        (&config.requirepass[..], config.network.timeout),
        (&b"--x"[..], 7)
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = "Port 7\n  # it's a comment\n\n\tREQUIREPASS \"a b\\x21\"\nslave-priority '5'\nrepl-backlog-size 2Mb";
    for text in [
        clean.into(),
        format!("\u{feff}{}\r\n", clean.replace('\n', " \r\n")),
        clean.replace('\n', "\r"),
    ] {
        let config = from_text(&text).unwrap();
        let values = [
            "port",
            "requirepass",
            "replica-priority",
            "repl-backlog-size",
        ];
        assert_eq!(
            values.map(|name| shown(&config, name)),
            ["7", "a b!", "5", "2097152"]
        );
    }
}

#[test]
fn rules_add_up_and_other_lines_replace() {
    let config = from_text(
        "save 9 9\nsave ''\nsave 1 2\nsave 3 4 5 6\nbind 127.0.0.2\nbind 127.0.0.3 ::1\n\
         client-output-buffer-limit normal 1k 2 3\nclient-output-buffer-limit replica 4 5 6\n\
         expire-jitter a* 5\nexpire-jitter b* 10",
    )
    .unwrap();
    assert_eq!(shown(&config, "save"), "1 2 3 4 5 6");
    assert_eq!(shown(&config, "expire-jitter"), "a* 5 b* 10");
    assert_eq!(shown(&config, "bind"), "127.0.0.3 ::1");
    let limits = shown(&config, "client-output-buffer-limit");
    assert_eq!(
        limits,
        "normal 1000 2 3 slave 4 5 6 pubsub 33554432 8388608 60"
    );
}

#[test]
fn a_mistake_is_named_with_its_place_and_without_a_password() {
    for (line, expected) in [
        ("prot 1", "unknown directive 'prot'; did you mean 'port'?"),
        ("requirpass hunter2", "did you mean 'requirepass'?"),
        (
            "requirepass=hunter2",
            "did you mean 'requirepass', and then a space?",
        ),
        ("requirepass\"hunter2\"", "did you mean 'requirepass'"),
        (
            "requirepass hunter2 hunter2",
            "it takes one value, but has 2",
        ),
        ("masterauth \"hunter2", "a quote is not closed"),
        ("; hunter2", "cannot begin with ';'"),
        ("port 1 # hunter2", "a comment needs a line of its own"),
        ("port 70000", "between 0 and 65535"),
        (
            "hz often",
            "hz: argument couldn't be parsed into an integer",
        ),
        ("databases 0", "between 1 and"),
        ("replicaof primary", "a host and a port"),
        ("loadmodule x.so", "cannot load modules"),
        ("import-mode yes", "remove this directive"),
        ("user alice on hunter2", "rule 2: Syntax error"),
        ("user alice <hunter2", "rule 1: The password you are trying"),
        ("user alice #hunter2", "rule 1: The password hash must be"),
        ("user alice (+get >hunter2", "rule 1: Unmatched parenthesis"),
        ("user alice >hunter2 +gett", "'+gett': Unknown command"),
        ("user", "it takes a name"),
        ("rename-command flushal hunter2", "did you mean 'flushall'?"),
        ("rename-command get set", "another command has that name"),
    ] {
        let error = from_text(&format!("# first\r\n{line}\r\n")).unwrap_err();
        assert!(error.starts_with("x.conf, line 2: "), "{error}");
        assert!(
            error.contains(expected) && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn includes_are_read_in_place_and_in_order() {
    let folder = folder(&[
        (
            "main.conf",
            "port 1\nsave 1 1\ninclude *.part\ninclude none*\ntimeout 9\n",
        ),
        ("b.part", "port 3\nsave 3 3\ntimeout 3"),
        ("a.part", "port 2\nsave 2 2"),
        (".hidden.part", "nonsense"),
    ]);
    let config = from_folder(&folder).unwrap();
    assert_eq!(
        ["port", "save", "timeout"].map(|name| shown(&config, name)),
        ["3", "1 1 2 2 3 3", "9"]
    );
}

#[test]
fn an_include_that_loops_or_cannot_be_read_is_refused() {
    for (other, expected) in [
        (
            "\ninclude ./main.conf",
            ["other, line 2", "includes itself"],
        ),
        ("include absent", ["other, line 1", "No such file"]),
        ("p\0o\0r\0t\0", ["other", "save it as UTF-8"]),
    ] {
        let error =
            from_folder(&folder(&[("main.conf", "include other"), ("other", other)])).unwrap_err();
        assert!(error.contains("main.conf, line 1"), "{error}");
        assert!(expected.iter().all(|part| error.contains(part)), "{error}");
    }
}

#[test]
fn a_rewrite_changes_only_the_lines_that_differ() {
    let old = "\u{feff}# top\r\nMAXMEMORY 1gb\r\nsave 1 1\r\n# why\r\nsave 2 2\r\nio-threads 4\r\n\
               slave-priority 5\r\nrename-command keys ''";
    let folder = folder(&[("main.conf", old)]);
    assert_eq!(rewritten(&folder, &[]), old);
    let new = rewritten(
        &folder,
        &[
            ("save", b"3 3 4 4"),
            ("replica-priority", b"100"),
            ("timeout", b"5"),
        ],
    );
    let expected = "\u{feff}# top\r\nMAXMEMORY 1gb\r\n# why\r\nsave 3 3\r\nsave 4 4\r\nio-threads 4\r\n\
                    replica-priority 100\r\nrename-command keys ''\r\n\r\n# Generated by CONFIG REWRITE\r\ntimeout 5\r\n";
    assert_eq!(new, expected);
    assert_eq!(
        rewritten(&folder, &[("hz", b"20")]),
        format!("{expected}hz 20\r\n")
    );
}

#[test]
fn a_rewrite_overrides_included_files_and_leaves_them_alone() {
    let folder = folder(&[
        ("main.conf", "timeout 1\ninclude other\n"),
        ("other", "timeout 2\nsave 1 1\nhz 5"),
    ]);
    let new = rewritten(&folder, &[("timeout", b"0"), ("save", b"7 7")]);
    assert!(!new.contains("hz"), "{new}");
    let config = from_folder(&folder).unwrap();
    assert_eq!(
        ["timeout", "save", "hz"].map(|name| shown(&config, name)),
        ["0", "7 7", "5"]
    );
}

#[test]
fn any_password_survives_a_rewrite_and_replaces_that_of_the_user_line() {
    let old = "requirepass abc\nuser default on sanitize-payload \
               #ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad ~* &* +@all\n";
    let folder = folder(&[("main.conf", old)]);
    assert_eq!(rewritten(&folder, &[]), old);
    for password in [
        (0..=255).collect(),
        b"it's".to_vec(),
        b"#".to_vec(),
        Vec::new(),
    ] {
        rewritten(&folder, &[("requirepass", &password)]);
        assert_eq!(from_folder(&folder).unwrap().requirepass, password);
    }
}

#[test]
fn a_rewrite_keeps_permissions_and_links() {
    let folder = folder(&[("real", "port 1\n")]);
    let real = folder.path().join("real");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    symlink("real", folder.path().join("main.conf")).unwrap();
    rewritten(&folder, &[("port", b"2")]);
    assert_eq!(fs::read_to_string(&real).unwrap(), "port 2\n");
    assert_eq!(
        fs::metadata(&real).unwrap().permissions().mode() & 0o777,
        0o640
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}
