//! Keys go at their deadline with no command to prompt it. The metrics page is the witness, since
//! asking for it runs nothing on a shard.

use support::Metered;
use support::{Value, wait_until};

use crate::server::fill;

fn expires_unread(args: &[&str]) {
    let metered = Metered::start(args);
    let mut client = metered.server.client();
    fill(&mut client, "lasting", 0..100, "EX 1000");
    fill(&mut client, "brief", 0..3000, "PX 150");
    client.run("SELECT 7");
    fill(&mut client, "brief", 0..1000, "PX 300");
    wait_until("the brief keys are gone", || {
        let page = metered.scrape();
        page.sum("redis_expired_keys_total") == 4000.0 && page.sum("redis_db_keys") == 100.0
    });
    client.run("SELECT 0");
    assert_eq!(client.run("DBSIZE"), Value::Int(100));
}

#[test]
fn expired_keys_go_without_being_read() {
    expires_unread(&["--shards", "1"]);
}

#[test]
fn expired_keys_go_from_shards_whose_worker_has_no_connection() {
    expires_unread(&["--shards", "64"]);
}
