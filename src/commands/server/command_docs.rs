//! COMMAND DOCS. The tree of arguments, from which redis-cli makes its hints, is read out of each
//! command's syntax line.

use std::iter::Peekable;

use super::command::asked_for;
use crate::catalog::{Args, CommandSpec, Registry};
use crate::commands::Context;
use crate::resp::{Encoder, Outcome, Reply};

/// The names that stand for numbers in every command. redis-cli stops hinting when such an argument is no number.
#[rustfmt::skip]
const INTEGERS: &[&str] = &[
    "bit", "bits", "client-id", "cluster-bus-port", "config-epoch", "count", "cursor", "db", "decrement",
    "destination-db", "end-slot", "entries-added", "entries-read", "frequency", "index", "index1", "index2", "len",
    "limit", "milliseconds", "min-match-len", "ms", "num-matches", "num-vertices", "numfields", "numids", "numkeys",
    "numlocal", "numreplicas", "offset", "port", "protover", "rank", "seconds", "slot", "start-slot", "ttl",
    "unix-time-milliseconds", "unix-time-seconds",
];
const DOUBLES: &[&str] = &[
    "height",
    "latitude",
    "longitude",
    "radius",
    "score",
    "weight",
    "width",
];

#[derive(Clone, Debug, Default, PartialEq)]
struct Argument {
    /// The keyword that introduces it.
    token: Option<&'static str>,
    shape: Shape,
    optional: bool,
    multiple: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
enum Shape {
    /// The keyword alone.
    #[default]
    Token,
    Value(&'static str),
    Block(Vec<Argument>),
    OneOf(Vec<Argument>),
}

pub fn docs(_: &Context, args: Args, reply: Reply) -> Outcome {
    let commands: Vec<_> = asked_for(&args).into_iter().flatten().collect();
    let mut out = reply.map(commands.len());
    commands
        .into_iter()
        .for_each(|command| document(&mut out, command));
    out.done()
}

fn document(out: &mut Encoder, command: &CommandSpec) {
    let arguments = parse(command.syntax);
    let subcommands = Registry::get().subcommands(command);
    let parts = [arguments.len(), subcommands.len()];
    out.field(command.name)
        .map(2 + parts.iter().filter(|&&len| len > 0).count());
    out.field("summary").bulk(command.summary.as_bytes());
    out.field("group").bulk(command.group.as_bytes());
    if !arguments.is_empty() {
        document_arguments(out, &arguments);
    }
    if subcommands.len() > 0 {
        out.field("subcommands").map(subcommands.len());
        subcommands.for_each(|subcommand| document(out, subcommand));
    }
}

fn document_arguments(out: &mut Encoder, arguments: &[Argument]) {
    out.field("arguments").array(arguments.len());
    for argument in arguments {
        let (kind, name, children) = match &argument.shape {
            Shape::Token => ("pure-token", None, None),
            Shape::Value(name @ ("key" | "newkey" | "source" | "destination")) => {
                ("key", Some(*name), None)
            }
            Shape::Value(name) if INTEGERS.contains(name) => ("integer", Some(*name), None),
            Shape::Value(name) if DOUBLES.contains(name) => ("double", Some(*name), None),
            Shape::Value(name) => ("string", Some(*name), None),
            Shape::Block(children) => ("block", None, Some(children)),
            Shape::OneOf(children) => ("oneof", None, Some(children)),
        };
        let flags = [
            (argument.optional, "optional"),
            (argument.multiple, "multiple"),
        ];
        let flags: Vec<_> = flags.iter().filter(|(set, _)| *set).collect();
        let present = [
            argument.token.is_some(),
            !flags.is_empty(),
            children.is_some(),
        ];
        out.map(2 + present.iter().filter(|&&is| is).count());
        out.field("name").bulk(
            name.or(argument.token)
                .unwrap_or(kind)
                .to_lowercase()
                .as_bytes(),
        );
        out.field("type").bulk(kind.as_bytes());
        if let Some(token) = argument.token {
            out.field("token").bulk(token.as_bytes());
        }
        if !flags.is_empty() {
            out.field("flags").set(flags.len());
            flags.iter().for_each(|(_, flag)| out.status(flag));
        }
        if let Some(children) = children {
            document_arguments(out, children);
        }
    }
}

fn parse(syntax: &'static str) -> Vec<Argument> {
    let is_mark = |letter| "[]<>| ".contains(letter);
    let pieces = syntax.split_inclusive(is_mark).flat_map(|piece| {
        let (word, mark) = piece.split_at(piece.trim_end_matches(is_mark).len());
        [word, mark.trim()]
    });
    sequence(&mut pieces.filter(|word| !word.is_empty()).peekable())
}

/// The arguments up to the end of the enclosing group or alternative.
fn sequence(words: &mut Peekable<impl Iterator<Item = &'static str>>) -> Vec<Argument> {
    let mut arguments = Vec::<Argument>::new();
    while let Some(word) = words.next_if(|word| !["]", ">", "|", "..."].contains(word)) {
        let argument = match word {
            "[" | "<" => {
                let mut choices = vec![sequence(words)];
                while words.next_if_eq(&"|").is_some() {
                    choices.push(sequence(words));
                }
                let multiple = words.next_if_eq(&"...").is_some();
                words.next();
                if multiple && repeat_last(&mut arguments, &choices[0]) {
                    continue;
                }
                let choices = choices
                    .into_iter()
                    .map(|choice| group(choice, Shape::Block))
                    .collect();
                let mut argument = group(choices, Shape::OneOf);
                argument.optional |= word == "[";
                argument.multiple |= multiple;
                argument
            }
            _ if word.chars().any(char::is_lowercase) => Argument {
                shape: Shape::Value(word),
                ..Argument::default()
            },
            _ => Argument {
                // An empty argument is written as two quote marks.
                token: Some(word.trim_matches('"')),
                ..Argument::default()
            },
        };
        match arguments.last_mut() {
            // A keyword and the value after it are one argument.
            Some(last)
                if last.shape == Shape::Token
                    && !last.optional
                    && argument.token.is_none()
                    && !argument.optional =>
            {
                last.shape = argument.shape;
            }
            _ => arguments.push(argument),
        }
    }
    arguments
}

/// Folds `a b [a b ...]` into one argument that may be repeated, if `repeated` ends `arguments`.
fn repeat_last(arguments: &mut Vec<Argument>, repeated: &[Argument]) -> bool {
    let Some(start) = arguments.len().checked_sub(repeated.len()) else {
        return false;
    };
    let shapes_match = arguments[start..]
        .iter()
        .zip(repeated)
        .all(|(first, again)| first.shape == again.shape);
    if shapes_match {
        let mut argument = group(arguments.split_off(start), Shape::Block);
        argument.multiple = true;
        arguments.push(argument);
    }
    shapes_match
}

/// One argument stands for itself, and several are gathered under `shape`.
fn group(arguments: Vec<Argument>, shape: fn(Vec<Argument>) -> Shape) -> Argument {
    match <[Argument; 1]>::try_from(arguments) {
        Ok([only]) => only,
        Err(several) => Argument {
            shape: shape(several),
            ..Argument::default()
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_syntax_line_becomes_a_tree() {
        let value = |name| Argument {
            shape: Shape::Value(name),
            ..Argument::default()
        };
        let with_token = |token, argument| Argument {
            token: Some(token),
            ..argument
        };
        let expected = [
            value("key"),
            Argument {
                shape: Shape::OneOf(vec![
                    with_token("EX", value("seconds")),
                    with_token("KEEP", Argument::default()),
                ]),
                optional: true,
                ..Argument::default()
            },
            Argument {
                shape: Shape::Block(vec![value("score"), value("member")]),
                multiple: true,
                ..Argument::default()
            },
        ];
        assert_eq!(
            parse("key [EX seconds | KEEP] score member [score member ...]"),
            expected
        );
    }
}
