//! What each client and each ACL user has used.

use support::{Client, Metered, Value, wait_until};

use super::for_each;

fn cpu_micros(client: &mut Client) -> u64 {
    let info = client.run("CLIENT INFO");
    let (_, micros) = info.as_str().unwrap().split_once(" tot-cpu-usec=").unwrap();
    micros.trim_end().parse().unwrap()
}

#[test]
fn a_user_is_charged_with_its_own_commands_while_connected_and_afterwards() {
    let metered = Metered::start(&["--spread", "always", "--shards", "2"]);
    let [mut admin, mut client] = [(); 2].map(|()| metered.server.client());
    for user in ["batch", "web"] {
        admin.run(&format!("ACL SETUSER {user} on nopass ~* +@all"));
    }
    let figure = |name: &str, user: &str| {
        (metered.scrape()).value(&format!("shardine_user_{name}_total{{user=\"{user}\"}}"))
    };
    assert_eq!(client.run("AUTH batch any"), Value::ok());
    client.call(&["SET", "large", &"v".repeat(100_000)]);
    for_each(&mut client, "GET large", 0..10);
    client.call(&["EVAL", "for i = 1, 1000000 do end", "0"]);
    let micros = cpu_micros(&mut client);
    let stats = admin.run("INFO commandstats");
    let of_script = stats
        .info_field("cmdstat_eval")
        .unwrap()
        .split(',')
        .nth(1)
        .unwrap();
    assert!(micros >= of_script["usec=".len()..].parse().unwrap());

    assert_eq!(client.run("AUTH web any"), Value::ok());
    for_each(&mut client, "GET #", 0..100);
    drop(client);
    wait_until("the client has left", || {
        metered.scrape().sum("redis_connected_clients") == 1.0
    });
    assert_eq!(
        [figure("commands", "batch"), figure("commands", "web")],
        [14.0, 101.0]
    );
    assert!(figure("cpu_seconds", "batch") >= micros as f64 / 1e6);
    assert!((1e5..1.1e5).contains(&figure("input_bytes", "batch")));
    assert!((1e6..1.1e6).contains(&figure("output_bytes", "batch")));
    assert!(figure("output_bytes", "web") < 1000.0);

    admin.run("ACL DELUSER batch");
    assert!(!metered.scrape().0.contains("user=\"batch\""));
}
