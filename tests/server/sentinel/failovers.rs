//! Failovers.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use support::{Authority, Client, Launch, Value, shardine_binary, wait_until};

use super::fleet::{Fleet, Node, PASSWORD, field};
use crate::server::assert_error;

fn fleet(servers: [&str; 3], sentinels: &str) -> Fleet {
    let binary = &*shardine_binary();
    Fleet::start(
        servers.map(|lines| (binary, lines)),
        [(binary, sentinels); 3],
    )
}

#[test]
fn a_dead_primary_is_replaced_through_passwords_and_renamed_commands() {
    let server = format!(
        "requirepass {PASSWORD}\nmasterauth {PASSWORD}\nrename-command slaveof obey\n\
         user watcher on >word &__sentinel__:hello +multi +slaveof +ping +exec +subscribe \
         +config|rewrite +publish +info +client|setname +client|kill +script|kill"
    );
    let sentinel = format!(
        "requirepass {PASSWORD}\nsentinel auth-user m watcher\nsentinel auth-pass m word\n\
         sentinel rename-command m slaveof obey"
    );
    let mut fleet = fleet([&server; 3], &sentinel);
    fleet.survive_a_failover();

    let port = fleet.await_new_primary().port;
    let line = format!("replicaof 127.0.0.1 {port}\n");
    wait_until("the old primary has saved its role", || {
        fleet.servers[0].text().contains(&line)
    });
    let sentinel = &mut fleet.sentinels[0];
    let line = format!("monitor m 127.0.0.1 {port} 2");
    wait_until("the Sentinel has saved it", || {
        sentinel.text().contains(&line)
    });
    sentinel.kill();
    sentinel.start();
    assert_eq!(sentinel.answer(), Some(port));
}

#[test]
fn one_of_three_cannot_promote_and_two_can() {
    let own = "user peer on >word allchannels +@all\nsentinel sentinel-user peer\n\
        sentinel sentinel-pass word\nrequirepass secret";
    let mut fleet = fleet([""; 3], own);
    fleet.sentinels[1..].iter_mut().for_each(Node::kill);
    let mut subscriber = fleet.sentinels[0].client();
    subscriber.run("SUBSCRIBE -failover-abort-not-elected +elected-leader");
    subscriber.read();
    fleet.sentinels[0].ask("SENTINEL SET m quorum 1 failover-timeout 1000");
    fleet.kill_primary();
    assert_eq!(
        subscriber.read().as_items().unwrap()[1],
        Value::bulk("-failover-abort-not-elected")
    );
    assert_error(
        fleet.sentinels[0].ask("SENTINEL CKQUORUM m"),
        "NOQUORUM 1 usable",
    );
    assert_eq!(fleet.sentinels[0].answer(), Some(fleet.servers[0].port));

    fleet.sentinels[1].start();
    fleet.await_new_primary();
}

#[test]
fn a_forced_failover_goes_by_priority_and_runs_the_scripts() {
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("script");
    let calls = folder.path().join("calls");
    fs::write(
        &script,
        format!("#!/bin/sh\necho \"$#: $*\" >> {calls:?}\n"),
    )
    .unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o700)).unwrap();
    let scripts = format!(
        "sentinel notification-script m {script:?}\nsentinel client-reconfig-script m {script:?}"
    );
    let fleet = fleet(["", "replica-priority 0", ""], &scripts);
    assert_eq!(fleet.sentinels[0].ask("SENTINEL FAILOVER m"), Value::ok());
    let [old, _, new] = fleet.servers.each_ref().map(|server| server.port);
    assert_eq!(fleet.await_new_primary().port, new);

    let change = format!("127.0.0.1 {old} 127.0.0.1 {new}\n");
    wait_until("each Sentinel has run both scripts", || {
        let calls = fs::read_to_string(&calls).unwrap_or_default();
        let count = |start| calls.matches(&format!("{start} {change}")).count();
        [
            "7: m leader start",
            "7: m observer start",
            "2: +switch-master m",
        ]
        .map(count)
            == [1, 2, 3]
    });
}

#[test]
fn a_failover_needs_no_plain_port() {
    let authority = Authority::new("authority");
    let directives = authority
        .directives(0)
        .map(|(name, value)| format!("{name} {value:?}\n"));
    let tls = format!(
        "{}tls-replication yes\nrepl-diskless-sync-delay 0\n",
        directives[..3].concat()
    );
    let start = |args: &[&str], lines: &str| {
        Node::new(
            Launch::shardine().args(args).tls_only(),
            &format!("{tls}{lines}"),
        )
        .started()
    };
    let mut primary = start(&[], "");
    let replica = start(&[], &format!("replicaof 127.0.0.1 {}", primary.port));
    let watch = format!("sentinel monitor m 127.0.0.1 {} 2", primary.port);
    let sentinels = [(); 2].map(|()| start(&["--sentinel"], &watch));
    let config = authority.client(Some(&authority.issue("client")));
    let mut clients = sentinels.each_ref().map(|sentinel| {
        let address = sentinel.process.as_ref().unwrap().address();
        Client::connect_tls(address, &config).unwrap()
    });
    for client in &mut clients {
        client.run("SENTINEL DEBUG tilt-period 500");
        wait_until("it knows everybody", || {
            let master = client.run("SENTINEL MASTER m");
            ["num-slaves", "num-other-sentinels"].map(|name| field(&master, name)) == ["1", "1"]
        });
    }
    primary.kill();
    clients
        .iter_mut()
        .for_each(|client| _ = client.run("SENTINEL SET m down-after-milliseconds 1500"));
    for client in &mut clients {
        wait_until("it has switched", || {
            field(&client.run("SENTINEL MASTER m"), "port") == replica.port.to_string()
        });
    }
}

#[test]
fn a_simulated_failure_ends_the_sentinel_at_that_point_of_a_failover() {
    let primary = support::Server::start(&["--repl-diskless-sync-delay", "0"]);
    let port = primary.port().to_string();
    let replica = support::Server::start(&["--replicaof", "127.0.0.1", &port]);
    wait_until("it is in sync", || {
        primary.client().run("WAIT 1 10") == Value::Int(1)
    });
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, format!("sentinel monitor m 127.0.0.1 {port} 1\n")).unwrap();
    let launch = Launch::shardine().file(file.path()).args(&["--sentinel"]);
    let mut sentinel = launch.start().unwrap();
    let mut client = sentinel.client();
    assert_eq!(
        client.run("SENTINEL SIMULATE-FAILURE crash-after-election"),
        Value::ok()
    );
    wait_until("the failover begins", || {
        !client
            .try_call(&["SENTINEL", "FAILOVER", "m"])
            .is_ok_and(|reply| reply.is_error())
    });
    assert_eq!(sentinel.wait_for_exit().code(), Some(99));
    assert_eq!(
        replica.client().run("INFO").info_field("role"),
        Some("slave")
    );
}
