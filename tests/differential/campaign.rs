//! Drives a run. It is cut into episodes, each on new connections and ending in a comparison of the
//! contents. After a difference both servers are replaced and the template is retired, so that one run
//! reports many faults, and each of them once.

use std::collections::BTreeMap;

use crate::contents::{self, Reader};
use crate::generator::{Generator, Step};
use crate::pair::{Failure, Outcome, Pair};
use crate::settings::Settings;
use crate::support::{Launch, Protocol, Server, is_peer};

const EPISODE_COMMANDS: usize = 500;
const MOST_DIFFERENCES: usize = 40;
/// Each may have cost a long wait for a reply.
const MOST_BREAKDOWNS: usize = 3;
/// A template that is refused this many times, and never accepted, tests nothing.
const SUSPICIOUS_REFUSALS: usize = 50;

pub struct Campaign<'a> {
    settings: &'a Settings,
    generator: Generator,
    readers: Option<Vec<&'static Reader>>,
    protocol: Protocol,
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
    pub fn new(settings: &'a Settings) -> Self {
        let templates = settings.families.iter().flat_map(|family| family.templates);
        Self {
            settings,
            generator: Generator::new(templates.copied(), settings.seed),
            readers: None,
            protocol: Protocol::Resp3,
            judging: None,
            usage: BTreeMap::new(),
            breakdowns: 0,
            sent: 0,
            differences: 0,
        }
    }

    /// Sends about `commands` commands to a server with that many shards.
    pub fn run(&mut self, shards: u32, commands: usize) {
        let goal = self.sent + commands;
        while self.sent < goal && !self.has_seen_enough() {
            let (ours, theirs) = self.start_servers(shards);
            let mut pair = Pair::connect(&ours, &theirs);
            let Err(failure) = self.episodes(&mut pair, &ours, &theirs, goal) else {
                return;
            };
            let template = self.judging.take();
            let (seed, sent, protocol) = (self.settings.seed, self.sent, self.protocol);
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
            self.protocol = match self.protocol {
                Protocol::Resp2 => Protocol::Resp3,
                Protocol::Resp3 => Protocol::Resp2,
            };
            pair.reconnect(ours, theirs, self.protocol)?;
            self.episode(pair)?;
            pair.without_history(|pair| contents::compare(pair, &readers))?;
        }
        Ok(())
    }

    fn start_servers(&self, shards: u32) -> (Server, Server) {
        let start = |launch: Launch| launch.start().unwrap_or_else(|error| panic!("{error}"));
        let mut ours = Launch::new(&self.settings.server);
        if !is_peer(&self.settings.server).unwrap_or_else(|error| panic!("{error}")) {
            ours = ours.args(&["--shards", &shards.to_string(), "--spread", "always"]);
        }
        (start(ours), start(Launch::new(&self.settings.redis)))
    }

    fn episode(&mut self, pair: &mut Pair) -> Outcome {
        let end = self.sent + EPISODE_COMMANDS;
        while self.sent < end {
            let steps = self.generator.pipeline();
            self.sent += steps.iter().map(|step| step.commands.len()).sum::<usize>();
            pair.send(&steps)?;
            for step in &steps {
                self.judge(pair, step)?;
            }
        }
        Ok(())
    }

    fn judge(&mut self, pair: &mut Pair, step: &Step) -> Outcome {
        self.judging = Some(step.template.text);
        let exchange = pair.judge(step)?;
        self.judging = None;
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

    /// Templates to which Redis gave nothing but errors, though they were not meant to get them.
    pub fn vacuous_templates(&self) -> Vec<&'static str> {
        let is_vacuous =
            |usage: &Usage| usage.accepted == 0 && usage.refused >= SUSPICIOUS_REFUSALS;
        let vacuous = self.usage.iter().filter(|(_, usage)| is_vacuous(usage));
        vacuous.map(|(text, _)| *text).collect()
    }
}
