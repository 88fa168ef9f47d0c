//! Replays AOFs of random commands: ours in shardine and in a peer, and the peer's in shardine. Each
//! test has many short rounds on new servers, since later writes would cover up a wrong record.

mod audit;
mod following;
mod streams;
mod timed;

use std::time::Instant;

use support::{Launch, Peer, Server, wait_until};

use self::audit::Audit;
use crate::differential::campaign::Campaign;
use crate::differential::generator::Generator;
use crate::differential::settings::Settings;
use crate::differential::template::{Delivery, Template};

const ROUND_COMMANDS: usize = 2000;
/// Every server writes its log before it replies, so a copy needs no sync.
const LOGGING: &[&str] = &["--appendonly", "yes", "--appendfsync", "no"];

/// Templates with these words leave state, or payloads, that Valkey cannot hold.
const REDIS_ONLY: &[&str] = &[
    "XNACK", "XCFGSET", "IDMP", "DUMP", "vectors:", "ARSET", "ARMSET", "ARINSERT", "ARRING",
];
/// No log records directives, and these decide the bytes of a value.
const UNLOGGED_DIRECTIVES: &[&str] = &["hll-sparse-max-bytes"];
/// These wait for a sync, which never comes under `appendfsync no`.
const AWAITING_SYNC: &[&str] = &["WAITAOF"];
/// These families may not give each command one reply at once.
const NOT_DATA: &[&str] = &["pubsub", "connection", "server", "transactions", "blocking"];

fn suits(peer: Peer, template: &Template) -> bool {
    let has = |word: &&str| template.text.contains(word);
    !UNLOGGED_DIRECTIVES.iter().chain(AWAITING_SYNC).any(has)
        && (peer == Peer::Redis || !REDIS_ONLY.iter().any(has))
}

/// The shard count of each round.
fn rounds(settings: &Settings) -> impl Iterator<Item = u32> {
    let counts = settings.shard_counts.iter().copied().cycle();
    counts.take(settings.log_commands.div_ceil(ROUND_COMMANDS))
}

fn start(launch: Launch) -> Server {
    let server = launch.args(LOGGING).start();
    let server = server.unwrap_or_else(|error| panic!("{error}"));
    let loaded = server.client().call_once_loaded(&["DBSIZE"]);
    loaded.expect("the AOF should load");
    server
}

fn shardine(shards: u32) -> Launch {
    Launch::shardine().args(&["--shards", &shards.to_string(), "--spread", "always"])
}

fn peer(settings: &Settings) -> Launch {
    let binary = settings.log_peer.locate();
    let launch = Launch::new(binary.unwrap_or_else(|error| panic!("{error}")));
    launch.args(&["--hz", "500", "--aof-use-rdb-preamble", "no"])
}

/// Commands on data, for [`feed`], that leave only what `holder` can hold.
fn plain_commands(settings: &mut Settings, holder: Peer) -> Generator {
    Generator::new(plain_templates(settings, holder), settings.seed)
}

fn plain_templates(settings: &mut Settings, holder: Peer) -> Vec<Template> {
    settings.families.retain(|it| !NOT_DATA.contains(&it.name));
    let is_plain = |it: &Template| it.delivery == Delivery::Plain && suits(holder, it);
    // Valkey may store members from a negative offset, and logs the command as it was sent.
    let agrees =
        |it: &Template| settings.log_peer == Peer::Redis || !it.text.contains("ZRANGESTORE");
    // Redis cannot load its own log of a VADD with CAS.
    let loads = |it: &Template| !it.text.ends_with(" CAS");
    let templates = settings
        .templates()
        .filter(is_plain)
        .filter(agrees)
        .filter(loads);
    templates.collect()
}

/// Sends about that many commands to one server, whatever it replies.
fn feed(server: &Server, generator: &mut Generator, commands: usize) {
    let mut client = server.client();
    let mut sent = 0;
    while sent < commands {
        let steps = generator.pipeline().into_iter();
        let pipeline: Vec<_> = steps.flat_map(|step| step.commands).collect();
        sent += client.pipeline(&pipeline).len();
    }
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn our_aof_replays_to_the_live_state() {
    let settings = Settings::from_env();
    let templates = settings
        .templates()
        .filter(|it| suits(settings.log_peer, it));
    let mut campaign = Campaign::new(&settings, templates, LOGGING);
    let mut audit = Audit::new(&settings);
    for shards in rounds(&settings) {
        let (ours, _) = campaign.run(shards, ROUND_COMMANDS).expect("a round ends");
        audit.our_log(&ours, shards);
    }
    assert_eq!(campaign.differences, 0);
    audit.finish();
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn a_peers_aof_replays_here_as_it_does_there() {
    let mut settings = Settings::from_env();
    let mut generator = plain_commands(&mut settings, Peer::Redis);
    let mut audit = Audit::new(&settings);
    for (round, shards) in rounds(&settings).enumerate() {
        let theirs = start(peer(&settings));
        feed(&theirs, &mut generator, ROUND_COMMANDS / 2);
        if round % 2 == 1 {
            rewrite(&theirs);
        }
        feed(&theirs, &mut generator, ROUND_COMMANDS / 2);
        // The peers leave some changes to consumer groups out of their logs.
        let restarted = audit::replay(&theirs, peer(&settings));
        audit.peers_log(&theirs, &restarted.0, shards);
    }
    audit.finish();
}

/// Has a peer turn its data into a base file of commands.
fn rewrite(server: &Server) {
    let mut client = server.client();
    assert!(!client.run("BGREWRITEAOF").is_error());
    wait_until("the rewrite ends", || {
        let info = client.run("INFO persistence");
        info.info_field("aof_rewrite_in_progress") == Some("0")
    });
}

#[test]
#[ignore = "needs Redis and Valkey"]
fn deadlines_that_pass_before_the_replay_do_not_change_it() {
    let settings = Settings::from_env();
    let mut generator = Generator::new(timed::TEMPLATES.iter().copied(), settings.seed);
    let mut audit = Audit::new(&settings);
    for shards in rounds(&settings).step_by(3) {
        let ours = start(shardine(shards));
        let theirs = start(peer(&settings));
        for server in [&ours, &theirs] {
            for _ in 0..20 {
                feed(server, &mut generator, ROUND_COMMANDS / 20);
                // Pipelines are quick, and deadlines are to fall between them too.
                let pause = Instant::now();
                wait_until("the clock moves", || pause.elapsed() > timed::PAUSE);
            }
            timed::await_expiry(server);
        }
        audit.our_log(&ours, shards);
        audit.peers_log(&theirs, &theirs, shards);
    }
    audit.finish();
}
