//! Draws commands from templates. The same seed and templates always give the same commands.

use crate::differential::command::Command;
use crate::differential::compare::Compare;
use crate::differential::grammar::{self, Alternatives, Count, KeyChoice, Node, Repetition};
use crate::differential::template::Template;
use crate::differential::values::{self, Dice};

const WRONG_POOL_PERCENT: u32 = 3;
const GARBLED_PERCENT: u32 = 4;

/// One use of a template.
pub struct Step {
    pub template: Template,
    pub commands: Vec<Command>,
}

impl Step {
    /// All of the commands as one, for a report.
    pub fn summary(&self) -> Command {
        let each = |part: fn(&Command) -> Vec<Vec<u8>>| self.commands.iter().map(part);
        let lines: Vec<_> = each(|command| command.args.clone()).collect();
        Command {
            args: lines.join(&b";".to_vec()),
            keys: each(|command| command.keys.clone()).flatten().collect(),
            ..Command::default()
        }
    }
}

type Rule = (Template, Vec<Node>);

pub struct Generator {
    rules: Vec<Rule>,
    pools: Vec<&'static str>,
    dice: Dice,
    /// A step that was drawn too late for its pipeline, and opens the next.
    held_over: Option<Step>,
}

impl Generator {
    pub fn new(templates: impl IntoIterator<Item = Template>, seed: u64) -> Self {
        let mut pools = vec!["string"];
        let parse = |template: Template| match grammar::parse(template.text, &mut pools) {
            Ok(nodes) => (template, nodes),
            Err(error) => panic!("{error} in the template `{}`", template.text),
        };
        let rules = templates.into_iter().map(parse).collect();
        let random = fastrand::Rng::with_seed(seed);
        Self {
            rules,
            pools,
            dice: Dice { random, serial: 0 },
            held_over: None,
        }
    }

    /// Stops using a template.
    pub fn retire(&mut self, text: &str) {
        self.rules.retain(|(template, _)| template.text != text);
        self.held_over = None;
    }

    pub fn is_spent(&self) -> bool {
        self.rules.is_empty()
    }

    /// Steps to send at once.
    pub fn pipeline(&mut self) -> Vec<Step> {
        let limit = self.dice.pick(&[1, 4, 16, 64, 300]);
        let depth = self.dice.random.usize(1..=limit);
        let mut steps = vec![self.held_over.take().unwrap_or_else(|| self.step())];
        while steps.len() < depth && !steps[steps.len() - 1].template.ends_pipeline() {
            let step = self.step();
            if step.template.opens_pipeline {
                self.held_over = Some(step);
                break;
            }
            steps.push(step);
        }
        steps
    }

    pub fn step(&mut self) -> Step {
        let rule = draw(self.rules.iter(), &mut self.dice).expect("some template is left");
        Step {
            template: rule.0,
            commands: expand(rule, &self.rules, &self.pools, &mut self.dice),
        }
    }
}

/// One of the rules, chosen by weight.
fn draw<'a>(
    mut rules: impl Iterator<Item = &'a Rule> + Clone,
    dice: &mut Dice,
) -> Option<&'a Rule> {
    let total: u32 = rules.clone().map(|(template, _)| template.weight).sum();
    let ticket = dice.random.u32(..total.max(1));
    let mut passed = 0;
    rules.find(|(template, _)| {
        passed += template.weight;
        ticket < passed
    })
}

fn expand(rule: &Rule, rules: &[Rule], pools: &[&'static str], dice: &mut Dice) -> Vec<Command> {
    let (template, nodes) = rule;
    dice.serial += 1;
    let mut expansion = Expansion {
        dice,
        rules,
        pools,
        compare: template.compare,
        finished: Vec::new(),
        command: Command::default(),
        last_pool: pools[0],
        last_key: Vec::new(),
        last_count: 1,
    };
    expansion.sequence(nodes);
    let is_alone = expansion.finished.is_empty();
    if template.may_garble && is_alone && expansion.dice.percent(GARBLED_PERCENT) {
        expansion.garble();
    }
    expansion.end_command();
    expansion.finished
}

struct Expansion<'a> {
    dice: &'a mut Dice,
    rules: &'a [Rule],
    pools: &'a [&'static str],
    compare: Compare,
    finished: Vec<Command>,
    command: Command,
    last_pool: &'static str,
    last_key: Vec<u8>,
    last_count: usize,
}

impl Expansion<'_> {
    fn sequence(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Keyword(word) => self.keyword(word),
                Node::Literal(text) => self.push(*text),
                Node::Key(choice) => self.key(*choice),
                Node::Value(make) => self.command.args.push(make(self.dice)),
                Node::Range(range) => {
                    let number = self.dice.random.i64(range.clone());
                    self.push(number.to_string());
                }
                Node::Optional(_) if self.dice.random.bool() => {}
                Node::Optional(alternatives) | Node::Choice(alternatives) => {
                    self.one_of(alternatives)
                }
                Node::Repeat(repetition) => self.repeat(repetition),
                Node::NextCommand => self.end_command(),
                Node::OtherTemplate => self.other_template(),
                Node::Waits => self.command.waits = true,
            }
        }
    }

    fn push(&mut self, arg: impl Into<Vec<u8>>) {
        self.command.args.push(arg.into());
    }

    fn end_command(&mut self) {
        if !self.command.args.is_empty() {
            self.command.compare = self.compare;
            self.finished.push(std::mem::take(&mut self.command));
        }
    }

    fn other_template(&mut self) {
        let nestable = self.rules.iter().filter(|(template, _)| template.may_nest);
        if let Some(rule) = draw(nestable, self.dice) {
            self.finished
                .extend(expand(rule, self.rules, self.pools, self.dice));
        }
    }

    fn one_of(&mut self, alternatives: &Alternatives) {
        let chosen = self.dice.random.usize(..alternatives.len());
        self.sequence(&alternatives[chosen]);
    }

    fn keyword(&mut self, word: &str) {
        let lowercase_percent = self.dice.pick(&[0, 0, 0, 100, 50]);
        let mut letters = word.as_bytes().to_vec();
        for letter in &mut letters {
            if self.dice.percent(lowercase_percent) {
                letter.make_ascii_lowercase();
            }
        }
        self.push(letters);
    }

    fn repeat(&mut self, repetition: &Repetition) {
        let count = if repetition.count == Count::AsLast {
            self.last_count
        } else {
            let few = self.dice.pick(&[1, 2, 3, 3, 8]);
            self.dice.random.usize(1..=repetition.limit.unwrap_or(few))
        };
        if repetition.count == Count::Stated {
            self.push(count.to_string());
        }
        for _ in 0..count {
            self.one_of(&repetition.body);
        }
        self.last_count = count;
    }

    fn key(&mut self, choice: KeyChoice) {
        self.last_pool = match choice {
            KeyChoice::Pool(pool) if !self.dice.percent(WRONG_POOL_PERCENT) => pool,
            KeyChoice::Pool(_) | KeyChoice::Any => self.dice.pick(self.pools),
            KeyChoice::Same | KeyChoice::Sibling => self.last_pool,
        };
        if !matches!(choice, KeyChoice::Same) {
            self.last_key = key_name(self.last_pool, self.dice);
        }
        self.command.keys.push(self.last_key.clone());
        self.push(self.last_key.clone());
    }

    fn garble(&mut self) {
        let args = &mut self.command.args;
        let position = self.dice.random.usize(1..=args.len());
        if position == args.len() {
            args.push(values::garbage(self.dice));
        } else if self.dice.random.bool() {
            args[position] = values::garbage(self.dice);
        } else {
            args.truncate(position);
        }
    }
}

/// A pool has few keys, so that commands meet. Two share a shard by their tag, and the rest scatter.
fn key_name(pool: &str, dice: &mut Dice) -> Vec<u8> {
    match dice.random.u32(..40) {
        number @ 0..30 => format!("{pool}:{}", number % 4).into_bytes(),
        number @ 30..36 => format!("{{tag}}{pool}:{}", number % 2).into_bytes(),
        36..38 => [pool.as_bytes(), b"\0\r\n\xff {}"].concat(),
        38 => format!("{pool}:{}", "long".repeat(70)).into_bytes(),
        _ if pool == "string" => Vec::new(),
        _ => pool.into(),
    }
}
