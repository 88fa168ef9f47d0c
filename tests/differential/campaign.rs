//! Drives a run. It is cut into episodes, each on new connections and ending in a comparison of the
//! contents. After a difference both servers are replaced and the template is retired, so that one run
//! reports many faults, and each of them once.

use std::collections::BTreeMap;

use support::{Launch, Peer, Protocol, Server, Value, is_peer};

use crate::differential::compare::{Compare, NEAR_MILLIS};
use crate::differential::contents::{self, Reader};
use crate::differential::generator::{Generator, Step};
use crate::differential::listener::Listener;
use crate::differential::pair::{Failure, Outcome, Pair};
use crate::differential::settings::Settings;
use crate::differential::template::{Delivery, Template};
use crate::differential::waiters;

const EPISODE_COMMANDS: usize = 500;
/// Episodes take these in turn: a protocol, and the classes of event to compare with Redis and with Valkey.
/// Publishing events changes how commands are routed, so half of the episodes go without.
const SETTINGS: &[(Protocol, Option<(&str, &str)>)] = &[
    (Protocol::Resp2, None),
    (Protocol::Resp3, Some(("EAmnocTI", "EAmn"))),
    (Protocol::Resp3, None),
    (Protocol::Resp2, Some(("KEASV", "KEA"))),
];
const MOST_DIFFERENCES: usize = 40;
/// Each may have cost a long wait for a reply.
const MOST_BREAKDOWNS: usize = 3;
/// A template that is refused this many times, and never accepted, tests nothing.
const SUSPICIOUS_REFUSALS: usize = 50;

pub struct Campaign<'a> {
    settings: &'a Settings,
    generator: Generator,
    /// Further arguments for both servers.
    directives: &'a [&'a str],
    /// Whether shardine compresses every value that it can, with dictionaries that are replaced all the time.
    pub compresses: bool,
    /// The server that shardine is compared with.
    pub peer: Peer,
    readers: Option<Vec<&'static Reader>>,
    episodes: usize,
    protocol: Protocol,
    listener: Option<Listener>,
    /// The template whose replies are being judged.
    judging: Option<&'static str>,
    usage: BTreeMap<&'static str, Usage>,
    breakdowns: usize,
    pub sent: usize,
    pub differences: usize,
}

#[derive(Default)]
struct Usage {
    accepted: usize,
    refused: usize,
}

impl<'a> Campaign<'a> {
    pub fn new(
        settings: &'a Settings,
        templates: impl Iterator<Item = Template>,
        directives: &'a [&'a str],
    ) -> Self {
        Self {
            settings,
            generator: Generator::new(templates, settings.seed),
            directives,
            compresses: false,
            peer: Peer::Redis,
            readers: None,
            episodes: 0,
            protocol: Protocol::Resp3,
            listener: None,
            judging: None,
            usage: BTreeMap::new(),
            breakdowns: 0,
            sent: 0,
            differences: 0,
        }
    }

    /// Sends about `commands` commands to a server with that many shards. Returns it and the peer, if
    /// they end in agreement.
    pub fn run(&mut self, shards: u32, commands: usize) -> Option<(Server, Server)> {
        let goal = self.sent + commands;
        while self.sent < goal && !self.has_seen_enough() {
            let (ours, theirs) = self.start_servers(shards);
            let mut pair = Pair::connect(&ours, &theirs);
            let Err(failure) = self.episodes(&mut pair, &ours, &theirs, goal) else {
                return Some((ours, theirs));
            };
            let template = self.judging.take();
            let seed = self.settings.seed;
            let sent = self.sent;
            let protocol = self.protocol;
            let mut report = format!(
                "seed {seed}, {shards} shards, connected with {protocol:?}, near command {sent}\n"
            );
            if let Some(text) = template {
                report += &format!("  template: {text}\n");
                self.generator.retire(text);
            }
            report += &pair.explain(&failure);
            if matches!(failure, Failure::Broken(_)) {
                self.breakdowns += 1;
                report += &format!("  the server's log:\n{}", ours.log());
            }
            eprintln!("{report}");
            self.differences += 1;
        }
        None
    }

    fn has_seen_enough(&self) -> bool {
        self.differences >= MOST_DIFFERENCES
            || self.breakdowns >= MOST_BREAKDOWNS
            || self.generator.is_spent()
    }

    fn episodes(
        &mut self,
        pair: &mut Pair,
        ours: &Server,
        theirs: &Server,
        goal: usize,
    ) -> Outcome {
        let readers = self
            .readers
            .get_or_insert_with(|| contents::usable_readers(&mut ours.client()));
        let readers = readers.clone();
        while self.sent < goal {
            let (protocol, events) = SETTINGS[self.episodes % SETTINGS.len()];
            self.episodes += 1;
            self.protocol = protocol;
            pair.reconnect(ours, theirs, protocol)?;
            let connect = || Pair::connect(ours, theirs).speaking(protocol);
            let listen = |(of_redis, of_valkey)| match self.peer {
                Peer::Redis => Listener::start(connect()?, of_redis),
                Peer::Valkey => Listener::start(connect()?, of_valkey),
            };
            self.listener = events.map(listen).transpose()?;
            self.episode(pair, connect)?;
            self.listener.take().map_or(Ok(()), Listener::stop)?;
            pair.without_history(|pair| contents::compare(pair, &readers, NEAR_MILLIS))?;
        }
        Ok(())
    }

    fn start_servers(&self, shards: u32) -> (Server, Server) {
        let start = |launch: Launch| {
            let debug = [
                "--enable-debug-command",
                if self.compresses { "yes" } else { "no" },
            ];
            let server = launch.args(self.directives).args(&debug).start();
            server.unwrap_or_else(|error| panic!("{error}"))
        };
        let mut ours = Launch::new(&self.settings.server);
        if !is_peer(&self.settings.server).unwrap_or_else(|error| panic!("{error}")) {
            ours = ours.args(&["--shards", &shards.to_string(), "--spread", "always"]);
        }
        if self.compresses {
            let settings = "--compression always --compression-dictionary-lifetime 2";
            ours = ours.args(&settings.split(' ').collect::<Vec<_>>());
        }
        let binary = match self.peer {
            Peer::Redis => self.settings.redis.clone(),
            Peer::Valkey => (Peer::Valkey.locate()).unwrap_or_else(|error| panic!("{error}")),
        };
        // Redis notices a blocking command's timeout only when its timer wakes it.
        let theirs = Launch::new(binary).args(&["--hz", "500"]);
        let ours = start(ours);
        if self.compresses {
            assert_eq!(
                ours.client().run("DEBUG COMPRESS-SHORT-VALUES"),
                Value::ok()
            );
        }
        (ours, start(theirs))
    }

    fn episode(&mut self, pair: &mut Pair, connect: impl Fn() -> Outcome<Pair>) -> Outcome {
        let end = self.sent + EPISODE_COMMANDS;
        let marker = self.listener.is_some().then(Listener::marker);
        while self.sent < end {
            let steps = self.generator.pipeline();
            self.sent += steps.iter().map(|step| step.commands.len()).sum::<usize>();
            if steps[0].template.delivery != Delivery::WithWaiters {
                pair.send_steps(&steps, marker.as_ref())?;
            }
            for step in &steps {
                self.judging = Some(step.template.text);
                if step.template.delivery == Delivery::WithWaiters {
                    self.judge_with_waiters(pair, step, &connect)?;
                } else {
                    self.judge(pair, step)?;
                }
                self.judging = None;
            }
        }
        Ok(())
    }

    fn judge_with_waiters(
        &mut self,
        pair: &mut Pair,
        step: &Step,
        connect: impl Fn() -> Outcome<Pair>,
    ) -> Outcome {
        // The history lacks what other connections sent.
        waiters::run(pair, step, connect)
            .inspect_err(|_| eprintln!("in the step: {}", step.summary()))?;
        if let Some(listener) = &mut self.listener {
            pair.check(Listener::marker(), Compare::Exact)?;
            listener.compare(step, pair)?;
        }
        Ok(())
    }

    fn judge(&mut self, pair: &mut Pair, step: &Step) -> Outcome {
        let exchange = pair.judge(step)?;
        if let Some(listener) = &mut self.listener {
            pair.receive(Listener::marker(), Compare::Exact)?;
            listener.compare(step, pair)?;
        }
        if let Some(follow_up) = step.template.follow_up
            && !exchange.theirs.is_error()
        {
            follow_up(pair, &exchange)?;
            // A follow-up does not do the same on both servers.
            if let Some(listener) = &mut self.listener {
                pair.check(Listener::marker(), Compare::Exact)?;
                listener.skip()?;
            }
        }
        if !step.template.always_refused {
            let usage = self.usage.entry(step.template.text).or_default();
            if exchange.theirs.is_error() {
                usage.refused += 1;
            } else {
                usage.accepted += 1;
            }
        }
        Ok(())
    }

    /// Spreads the commands over the shard counts, and fails on any difference.
    pub fn assert_agreement(mut self, commands: usize) {
        let (settings, peer) = (self.settings, self.peer);
        for &shards in &settings.shard_counts {
            self.run(shards, commands.div_ceil(settings.shard_counts.len()));
        }
        let (sent, differences) = (self.sent, self.differences);
        assert!(
            differences == 0,
            "{differences} differences from {peer:?} in {sent} commands"
        );
        let vacuous = self.vacuous_templates();
        assert!(
            vacuous.is_empty(),
            "{peer:?} refused every use of {vacuous:#?}"
        );
        eprintln!(
            "no difference in {sent} commands, with seed {}",
            settings.seed
        );
    }

    /// Templates to which the peer gave nothing but errors, though they were not meant to get them.
    fn vacuous_templates(&self) -> Vec<&'static str> {
        let is_vacuous =
            |usage: &Usage| usage.accepted == 0 && usage.refused >= SUSPICIOUS_REFUSALS;
        let vacuous = self.usage.iter().filter(|(_, usage)| is_vacuous(usage));
        vacuous.map(|(text, _)| *text).collect()
    }
}
