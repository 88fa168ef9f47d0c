//! The server starts where Redis or Valkey does, and answers the tools that call those.

use std::fs;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::process::Command;

use support::{Launch, Server, Value, kill_on_pinning, shardine_binary, wait_until};
use tempfile::TempDir;

use crate::server::{assert_serves, info_number, words};

/// Runs the program under this name, and returns whether it succeeded and all that it printed.
fn run_as(name: &str, folder: &Path, args: &[&str]) -> (bool, String) {
    let links = TempDir::new().unwrap();
    let link = links.path().join(name);
    symlink(shardine_binary(), &link).unwrap();
    let output = Command::new(link).current_dir(folder).args(args).output();
    let output = output.unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (output.status.success(), printed)
}

fn start_on(text: &str) -> (Server, TempDir) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("server.conf");
    fs::write(&file, text).unwrap();
    (Launch::shardine().file(&file).start().unwrap(), folder)
}

fn setting(server: &Server, name: &str) -> String {
    let reply = server.client().call(&["CONFIG", "GET", name]);
    reply.as_items().unwrap()[1].as_str().unwrap().into()
}

#[test]
fn links_with_the_names_of_the_checkers_check_files() {
    let server = Server::start(&["--appendonly", "yes"]);
    server
        .client()
        .pipeline(&[&["SET", "a", "1"][..], &["SAVE"]]);
    for product in ["redis", "valkey"] {
        for (checker, file, verdict) in [
            ("rdb", "dump.rdb", "RDB looks OK!"),
            (
                "aof",
                "appendonlydir/appendonly.aof.manifest",
                "All AOF files and manifest are valid",
            ),
        ] {
            let name = format!("{product}-check-{checker}");
            let (has_passed, printed) = run_as(&name, server.dir(), &[file]);
            assert!(has_passed && printed.contains(verdict), "{printed}");
            assert!(!run_as(&name, server.dir(), &["missing"]).0);
        }
    }
}

#[test]
fn the_version_has_the_form_of_redis_under_every_name() {
    let info = Server::start(&[]).client().run("INFO server");
    let start = format!(
        "Redis server v={} sha=",
        info.info_field("redis_version").unwrap()
    );
    let end = format!(" build=shardine-{}\n", env!("CARGO_PKG_VERSION"));
    for name in [
        "shardine",
        "redis-server",
        "valkey-sentinel",
        "redis-check-rdb",
    ] {
        for option in ["-v", "--version"] {
            let (has_passed, printed) = run_as(name, Path::new("."), &[option]);
            assert!(
                has_passed && printed.starts_with(&start) && printed.ends_with(&end),
                "{printed}"
            );
        }
    }
}

#[test]
fn the_short_help_fits_a_screen() {
    let (has_passed, printed) = run_as("shardine", Path::new("."), &["-h"]);
    assert!(has_passed && printed.contains("check-config"), "{printed}");
    assert!(
        printed.lines().count() <= 24 && printed.lines().all(|line| line.len() <= 80),
        "{printed}"
    );
}

#[test]
fn check_config_lists_every_mistake_and_neither_listens_nor_writes() {
    let running = Server::start(&[]);
    let folder = TempDir::new().unwrap();
    let write = |name, text: &str| fs::write(folder.path().join(name), text).unwrap();
    let check = |file| run_as("shardine", folder.path(), &["check-config", file]);
    let port = running.port();
    write(
        "good.conf",
        &format!("port {port}\nappendonly yes\ncluster-enabled yes\nlogfile log\npidfile pid"),
    );
    assert_eq!(
        check("good.conf"),
        (true, "The configuration is valid.\n".into())
    );
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);

    write(
        "bad.conf",
        "prot 1\nhz 10\ninclude more.conf\nrequirepass \"open\naclfile users.acl\ntls-port 1",
    );
    write("more.conf", "maxmemory lots");
    write("users.acl", "user a +gett\nuser b on\nusr c\nuser d @");
    let (has_passed, printed) = check("bad.conf");
    let places = ["bad.conf, line 1", "more.conf, line 1", "bad.conf, line 4"];
    let others = [
        "users.acl, line 1",
        "users.acl, line 3",
        "users.acl, line 4",
        "tls-cert-file",
    ];
    for place in places.into_iter().chain(others) {
        assert!(printed.contains(place), "{place}: {printed}");
    }
    assert!(!has_passed && printed.ends_with(": 7\n"), "{printed}");
}

#[test]
fn a_file_that_valkey_has_rewritten_starts() {
    let (server, _folder) = start_on(
        "primaryauth secret\ncommandlog-slow-execution-max-len 7\ndual-channel-replication-enabled yes\n\
         user default on nopass sanitize-payload ~* &* alldbs +@all -commandlog -json.set -@search",
    );
    assert_eq!(setting(&server, "masterauth"), "secret");
    assert_eq!(setting(&server, "slowlog-max-len"), "7");
    assert!(
        server
            .log()
            .contains("no effect here: dual-channel-replication-enabled")
    );
}

#[test]
fn the_modules_of_redis_8_get_a_warning_and_any_other_is_refused() {
    let (server, _folder) =
        start_on("loadmodule /modules/rejson.so\nloadmodule ./redisearch.so MAXSEARCHRESULTS 10");
    assert_serves(&mut server.client());
    assert!(
        [
            "has its commands built in",
            "has most of its commands built in"
        ]
        .iter()
        .all(|said| server.log().contains(said))
    );
    let refusal = Launch::shardine()
        .args(&["--loadmodule", "/modules/cell.so"])
        .refusal();
    assert!(refusal.contains("remove this line"), "{refusal}");
}

#[test]
fn a_modules_auxiliary_data_is_skipped_only_if_it_is_empty() {
    let folder = TempDir::new().unwrap();
    let launch_with_count = |count: u8| {
        let auxiliary = [b"\xf7\x81module\0\x01\x02\x01\x02", &[count][..], b"\0"].concat();
        let file = [b"REDIS0011", &auxiliary[..], b"\0\x01k\x01v\xff", &[0; 8]];
        fs::write(folder.path().join("dump.rdb"), file.concat()).unwrap();
        Launch::shardine().dir(folder.path())
    };
    assert!(launch_with_count(1).refusal().contains("auxiliary data"));
    let server = launch_with_count(0).start().unwrap();
    assert_eq!(server.client().run("GET k"), Value::bulk("v"));
}

#[test]
fn values_from_an_exec_form_list_may_keep_their_quotes() {
    for empty in ["\"\"", "''"] {
        let server = Server::start(&["--save", "60 1", "--save", empty, "--aclfile", "/dev/null"]);
        assert_eq!(setting(&server, "save"), "");
    }
}

#[test]
fn acl_save_replaces_only_a_regular_file() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("users.acl");
    fs::write(&file, "").unwrap();
    let server = Server::start(&["--aclfile", file.to_str().unwrap()]);
    fs::remove_file(&file).unwrap();
    let _socket = UnixListener::bind(&file).unwrap();
    assert!(server.client().run("ACL SAVE").is_error());
    assert!(file.metadata().unwrap().file_type().is_socket());
}

#[test]
fn bind_takes_a_host_name_and_shows_it_as_written() {
    let server = Server::start(&["--bind", "localhost"]);
    assert_eq!(server.listening_on(), [server.address()]);
    assert_eq!(setting(&server, "bind"), "localhost");
}

#[test]
fn workers_are_not_pinned_if_that_is_turned_off_or_would_kill_the_server() {
    let allowed_cores = |task: &Path| {
        let status = fs::read_to_string(task.join("status")).unwrap();
        let line = status
            .lines()
            .find(|line| line.starts_with("Cpus_allowed:"));
        line.unwrap().to_owned()
    };
    let launch = || Launch::shardine().args(&["--spread", "always"]);
    for launch in [
        launch().args(&["--pin-workers", "no"]),
        launch().prepare(kill_on_pinning),
    ] {
        let server = launch.start().unwrap();
        (0..4).for_each(|_| assert_serves(&mut server.client()));
        for task in fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap() {
            assert_eq!(
                allowed_cores(&task.unwrap().path()),
                allowed_cores(Path::new("/proc/self"))
            );
        }
    }
}

#[test]
fn connected_clients_leaves_out_replicas() {
    let primary = Server::start(&[]);
    let mut client = primary.client();
    let _replica = Server::start(&["--replicaof", "127.0.0.1", &primary.port().to_string()]);
    wait_until("the replica is connected", || {
        info_number(&mut client, "connected_slaves") == 1
    });
    wait_until("only this client counts", || {
        info_number(&mut client, "connected_clients") == 1
    });
}

#[test]
fn info_has_the_fields_that_monitoring_plugins_read() {
    let server = Server::start(&["--hz", "50"]);
    let [mut client, mut uploader] = [(); 2].map(|()| server.client());
    let info = client.run("INFO");
    for (name, value) in [
        ("latest_fork_usec", "0"),
        ("configured_hz", "50"),
        ("mem_clients_slaves", "0"),
    ] {
        assert_eq!(info.info_field(name), Some(value));
    }
    uploader.send_raw(&[b"*1\r\n$9000\r\n", &[b'x'; 5000][..]].concat());
    wait_until("the unfinished request is the largest input", || {
        info_number(&mut client, "client_recent_max_input_buffer") >= 5000
    });
}

#[test]
fn the_log_has_the_line_that_tools_wait_for() {
    let server = Server::start(&[]);
    wait_until("it is ready", || {
        server.log().contains("Ready to accept connections tcp\n")
    });
}

#[test]
fn cursors_of_collections_fit_a_signed_32_bit_integer() {
    let server = Server::start(&[]);
    let mut client = server.client();
    for (add, scan) in [
        ("HSET h m# 1", "HSCAN h"),
        ("SADD s m#", "SSCAN s"),
        ("ZADD z 1 m#", "ZSCAN z"),
    ] {
        let add = |number: usize| words(&add.replace('#', &number.to_string()));
        client.pipeline(&(0..3000).map(add).collect::<Vec<_>>());
        let mut cursors = vec![0];
        while cursors.len() == 1 || cursors.last() != Some(&0) {
            let page = client.run(&format!("{scan} {}", cursors.last().unwrap()));
            cursors.push(
                page.as_items().unwrap()[0]
                    .as_str()
                    .unwrap()
                    .parse::<i32>()
                    .unwrap(),
            );
        }
        assert!(cursors.len() > 3, "{scan}");
    }
}
