//! What a dictionary has learnt shows in the size of a value that repeats it. These tests look for it that way.

use support::{Client, Server, wait_until};

use super::{await_compressed, memory_usage, record, write_records};
use crate::server::info_number;

const SECRETS: u64 = 7;

fn server_with_secrets(settings: &[&str]) -> Server {
    let server = Server::start(&[&["--compression", "always"], settings].concat());
    let client = &mut server.client();
    write_records(client, "secret", SECRETS, 0..500);
    wait_until("a dictionary has learnt them", || {
        is_learnt(client, "secret:guess")
    });
    server
}

/// Whether a value that is like the secrets becomes much smaller under this key than it could by itself.
fn is_learnt(client: &mut Client, key: &str) -> bool {
    // The tail lets the value shrink enough to be compressed even without a dictionary.
    let guess = record(SECRETS, 1000) + &"x".repeat(300);
    client.call(&["SET", key, &guess]);
    wait_until("the guess is compressed", || {
        memory_usage(client, key) < 700
    });
    let usage = memory_usage(client, key);
    client.call(&["DEL", key]);
    usage < 250
}

#[test]
fn a_user_learns_nothing_of_keys_that_it_may_not_read() {
    let server = server_with_secrets(&[]);
    let client = &mut server.client();
    assert!(
        is_learnt(client, "mine:guess"),
        "without ACLs, all keys share dictionaries"
    );
    client.run("ACL SETUSER tenant on nopass +@all ~mine:* %W~inbox:*");
    write_records(client, "secret", SECRETS, 0..500);
    write_records(client, "inbox", SECRETS, 0..500);
    wait_until("they are learnt again", || {
        is_learnt(client, "secret:guess")
    });
    let tenant = &mut server.client();
    tenant.run("AUTH tenant any");
    assert!(!is_learnt(tenant, "mine:guess"));
    assert!(!is_learnt(tenant, "inbox:guess"));
    client.run("SELECT 1");
    assert!(!is_learnt(client, "secret:guess"));
}

#[test]
fn a_flush_drops_the_dictionaries() {
    for flush in ["FLUSHDB", "FLUSHALL SYNC", "FLUSHALL ASYNC"] {
        let server = server_with_secrets(&[]);
        let client = &mut server.client();
        client.run(flush);
        wait_until("they are freed", || {
            info_number(client, "compression_dictionary_bytes") == 0
        });
        assert!(!is_learnt(client, "secret:guess"));
    }
}

#[test]
fn deleted_values_age_out_of_a_dictionary_that_other_values_still_use() {
    let server = server_with_secrets(&[]);
    let client = &mut server.client();
    let padded = |number| record(SECRETS + 1, number) + &"x".repeat(300);
    for number in 0..500 {
        client.call(&["SET", &format!("secret:{number}"), &padded(number)]);
    }
    await_compressed(client, 500);
    assert!(is_learnt(client, "secret:guess"));
    let before = info_number(client, "total_compressions");
    client.run("CONFIG SET compression-dictionary-lifetime 1");
    wait_until("every value has left it", || {
        info_number(client, "total_compressions") >= before + 500
    });
    assert!(!is_learnt(client, "secret:guess"));
    assert_eq!(client.run("GET secret:9").as_str(), Some(&*padded(9)));
}
