//! The process as an init system sees it: daemons, pid files, logs, systemd and signals.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Output};

use rustix::process::{Pid, Signal, getsid, kill_process};
use support::{HANG_TIMEOUT, Launch, Server, Value, shardine_binary, wait_until};
use tempfile::TempDir;

use crate::server::assert_serves;
use crate::server::sockets::ask_over;

/// Kills a daemon if a test fails before it has stopped it.
struct Daemon(Pid);

impl Drop for Daemon {
    fn drop(&mut self) {
        if std::thread::panicking() {
            _ = kill_process(self.0, Signal::KILL);
        }
    }
}

fn start_daemon(dir: &Path) -> Output {
    let args = "--daemonize yes --port 0 --unixsocket socket --pidfile pid --logfile log";
    let mut command = Command::new(shardine_binary());
    command
        .args(args.split(' '))
        .current_dir(dir)
        .output()
        .unwrap()
}

fn mailbox(path: &Path) -> impl Fn() -> String + use<> {
    let socket = UnixDatagram::bind(path).unwrap();
    socket.set_read_timeout(Some(HANG_TIMEOUT)).unwrap();
    move || {
        let mut message = [0; 1024];
        let len = socket.recv(&mut message).unwrap();
        String::from_utf8_lossy(&message[..len]).into_owned()
    }
}

#[test]
fn a_daemon_listens_by_the_time_that_its_command_returns() {
    let dir = TempDir::new().unwrap();
    let pidfile = dir.path().join("pid");
    let socket = dir.path().join("socket");
    assert!(start_daemon(dir.path()).status.success());
    let pid = fs::read_to_string(&pidfile).unwrap();
    let daemon = Daemon(Pid::from_raw(pid.trim().parse().unwrap()).unwrap());
    assert_eq!(ask_over(&socket, "PING"), Value::simple("PONG"));
    assert_eq!(getsid(Some(daemon.0)), Ok(daemon.0));

    let second = start_daemon(dir.path());
    assert_eq!(second.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&second.stderr).contains("already in use"));
    assert_eq!(fs::read_to_string(&pidfile).unwrap(), pid);
    assert_eq!(ask_over(&socket, "PING"), Value::simple("PONG"));

    kill_process(daemon.0, Signal::TERM).unwrap();
    wait_until("its files have gone", || {
        !pidfile.exists() && !socket.exists()
    });
}

#[test]
fn a_daemon_that_cannot_load_says_why_to_its_caller_and_its_log() {
    let dir = TempDir::new().unwrap();
    fs::write(dir.path().join("dump.rdb"), "not a snapshot").unwrap();
    let output = start_daemon(dir.path());
    assert_eq!(output.status.code(), Some(1));
    let error = String::from_utf8(output.stderr).unwrap();
    assert!(error.contains("dump.rdb"), "{error}");
    let log = fs::read_to_string(dir.path().join("log")).unwrap();
    assert!(
        log.contains(error.trim_start_matches("shardine: ")),
        "{log}"
    );
    assert!(!dir.path().join("pid").exists());
}

#[test]
fn the_log_file_follows_a_rotation_and_the_level() {
    let server = Server::start(&["--logfile", "log", "--enable-debug-command", "yes"]);
    let mut client = server.client();
    let path = server.dir().join("log");
    let log = || fs::read_to_string(&path).unwrap_or_default();
    wait_until("it is ready", || log().contains("Ready to accept"));
    fs::rename(&path, server.dir().join("log.1")).unwrap();
    for level in ["nothing", "warning", "notice", "verbose"] {
        assert_eq!(
            client.run(&format!("CONFIG SET loglevel {level}")),
            Value::ok()
        );
        assert_eq!(client.run(&format!("DEBUG LOG at-{level}")), Value::ok());
        assert_serves(&mut server.client());
    }
    let counts =
        ["at-nothing", "at-warning", "Accepted", "Ready"].map(|part| log().matches(part).count());
    assert_eq!(counts, [0, 1, 1, 0], "{}", log());
    assert_eq!(server.log(), "");
}

#[test]
fn syslog_gets_each_line_with_its_priority_and_name() {
    let dir = TempDir::new().unwrap();
    let next = mailbox(&dir.path().join("syslog"));
    let args =
        "--syslog-enabled yes --syslog-socket syslog --syslog-ident cache --syslog-facility local3";
    let args: Vec<_> = args.split(' ').collect();
    let server = Launch::shardine()
        .dir(dir.path())
        .args(&args)
        .start()
        .unwrap();
    let line = next();
    let start = format!("<157>cache[{}]: shardine ", server.pid());
    assert!(line.starts_with(&start), "{line}");
}

#[test]
fn systemd_is_told_when_the_server_is_ready_and_when_it_stops() {
    let dir = TempDir::new().unwrap();
    let path = dir.path().join("notify");
    let next = mailbox(&path);
    let mut server = Launch::shardine()
        .args(&["--supervised", "auto"])
        .prepare(move |command| _ = command.env("NOTIFY_SOCKET", &path))
        .start()
        .unwrap();
    assert!(next().contains("READY=1"));
    assert_eq!(server.client().run("DBSIZE"), Value::Int(0));
    server.signal(Signal::TERM);
    assert!(next().contains("STOPPING=1"));
    assert!(server.wait_for_exit().success());
}

#[test]
fn each_signal_stops_with_its_own_options() {
    for (rules, directive, signal, is_saved) in [
        ("", "shutdown-on-sigterm save", Signal::TERM, true),
        ("", "shutdown-on-sigterm save", Signal::INT, false),
        ("900 1", "shutdown-on-sigint nosave", Signal::INT, false),
    ] {
        let mut server = Server::start(&["--save", rules]);
        assert_eq!(
            server.client().run(&format!("CONFIG SET {directive}")),
            Value::ok()
        );
        assert_eq!(server.client().run("SET key value"), Value::ok());
        server.signal(signal);
        assert!(server.wait_for_exit().success());
        assert_eq!(
            server.dir().join("dump.rdb").exists(),
            is_saved,
            "{directive}"
        );
    }
}

#[test]
fn with_nowhere_to_log_it_still_saves_and_keeps_the_file_from_strangers() {
    let launch = Launch::shardine()
        .args(&["--save", "3600 1"])
        .prepare(|command| {
            let full = || fs::File::create("/dev/full").unwrap();
            command.stdout(full()).stderr(full());
        });
    let port = support::free_port().unwrap();
    let mut server = launch.start_on(port).unwrap();
    server.client().run("SET key value");
    server.signal(Signal::TERM);
    assert!(server.wait_for_exit().success());
    assert_eq!(
        fs::metadata(server.dir().join("dump.rdb")).unwrap().mode() & 0o007,
        0
    );
}
