//! CACHE.FORECAST and its gauge. The unit tests cover the estimates for awkward wheels.

use support::Metered;
use support::{Value, wait_until};

use crate::server::transcripts::replay;
use crate::server::{fill, words};

fn is_near(estimate: f64, truth: usize) -> bool {
    (estimate - truth as f64).abs() <= truth as f64 / 10.0
}

#[test]
fn the_command_and_the_gauge_are_within_a_tenth() {
    let metered = Metered::start(&["--shards", "3"]);
    let mut client = metered.server.client();
    fill(&mut client, "plain", 0..10_000, "");
    fill(&mut client, "soon", 0..100_000, "EX 890");
    fill(&mut client, "later", 0..60_000, "EX 2990");
    let push_back = |n| words(&format!("EXPIRE soon:{n} 5990"));
    client.pipeline(&(0..30_000).map(push_back).collect::<Vec<_>>());
    client.run("SELECT 1");
    fill(&mut client, "far", 0..20_000, "EX 100000");
    client.run("SELECT 0");

    let reply = client.run("CACHE.FORECAST INTERVAL 1000000 COUNT 7");
    let estimates = reply.as_items().unwrap().iter().filter_map(Value::as_int);
    let mut pairs = estimates.zip([70_000, 0, 60_000, 0, 0, 30_000, 0]);
    assert!(
        pairs.all(|(estimate, truth)| is_near(estimate as f64, truth)),
        "{reply:?}"
    );

    let gauge = "shardine_expiry_forecast_keys";
    wait_until("the gauge agrees", || {
        let page = metered.scrape();
        let figure = |interval| page.value(&format!("{gauge}{{interval=\"{interval}\"}}"));
        let truths = [
            ("0s-10s", 0),
            ("5m-15m", 70_000),
            ("15m-1h", 60_000),
            ("1h-6h", 30_000),
            ("24h+", 20_000),
        ];
        truths
            .into_iter()
            .all(|(interval, truth)| is_near(figure(interval), truth))
    });
    client.run("FLUSHALL");
    wait_until("the gauge is empty", || metered.scrape().sum(gauge) == 0.0);
}

#[test]
fn only_keys_count_and_bad_arguments_are_refused() {
    replay(
        "
        CACHE.FORECAST COUNT 2 => [:0, :0]
        HSETEX hash EX 50 FIELDS 1 a 1 => :1
        SET a 1 EX 50 => +OK
        SET b 1 EX 110 => +OK
        SET c 1 EX 9000000000 => +OK
        CACHE.FORECAST => [:1, :1, :0, :0, ...
        CACHE.FORECAST INTERVAL 9223372036854775807 COUNT 3 => [:3, :0, :0]
        CACHE.FORECAST INTERVAL 0 => -ERR value is out of range...
        CACHE.FORECAST COUNT 10001 => -ERR value is out of range...
        CACHE.FORECAST COUNT => -ERR syntax error
        CACHE.FORECAST 5 => -ERR syntax error
        ",
    );
}
