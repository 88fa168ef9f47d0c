//! The commands of a log, whether that is an AOF or a primary's stream, made ready to be run again.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;

use crate::commands::{Args, Flags, Handler, Registered, Registry, Verb};
use crate::keyspace::{DbIndex, Router};
use crate::resp::{Frame, FrameLimits, Parser, Span};

/// Arguments are found by 32-bit offsets.
pub const WINDOW: usize = u32::MAX as usize;
pub const NO_LIMITS: FrameLimits = FrameLimits::Authenticated {
    max_bulk_len: WINDOW,
};

/// No key is hashed before its command is run.
static NO_ROUTER: LazyLock<Router> = LazyLock::new(|| Router::new(1, [0; 4]));

pub struct Logged {
    pub command: &'static Registered,
    pub db: DbIndex,
    pub spans: Range<usize>,
    /// In the file.
    pub offset: u64,
    /// The number of commands in the transaction that it begins, or else 0.
    pub opens: usize,
}

/// The commands that may change data or send a message. MULTI, EXEC and SELECT are left out.
#[derive(Default)]
pub struct Batch {
    pub input: Bytes,
    pub spans: Vec<Span>,
    pub commands: Vec<Logged>,
    /// It had REPLCONF GETACK.
    pub asks_for_ack: bool,
}

/// What a command's meaning depends on.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub db: DbIndex,
    /// Where the open transaction begins among the batch's commands.
    transaction: Option<usize>,
}

impl Place {
    pub fn in_database(db: DbIndex) -> Self {
        Self {
            db,
            transaction: None,
        }
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }
}

impl Batch {
    /// Takes the command at `at`, and returns where it ends if all of it is there. The buffer is to
    /// become the batch's input, and begins at `offset`.
    pub fn read(
        &mut self,
        parser: &mut Parser,
        buffer: &mut [u8],
        at: usize,
        offset: u64,
        place: &mut Place,
    ) -> Result<Option<usize>, String> {
        if buffer[at] != b'*' {
            return Err(format!("expected '*', got '{}'", buffer[at].escape_ascii()));
        }
        let (len, first_span) = (buffer.len(), self.spans.len());
        let end = match parser.parse(
            &mut buffer[..len.min(WINDOW)],
            at,
            NO_LIMITS,
            &mut self.spans,
        ) {
            Ok(Frame::Complete { end }) if self.spans.len() > first_span => end,
            Ok(Frame::Complete { .. }) => return Err("a command is empty".into()),
            Ok(Frame::Incomplete) if len > WINDOW => {
                return Err("a transaction is over 4 GB long".into());
            }
            Ok(Frame::Incomplete) => return Ok(None),
            Err(error) => return Err(error.to_string()),
        };
        let args = Args::new(buffer, &self.spans[first_span..], &NO_ROUTER);
        let command = Registry::get().identify(&args).map_err(|_| {
            let name = &args.get(0)[..args.get(0).len().min(64)];
            format!("unknown command '{}'", name.escape_ascii())
        })?;
        if !command.accepts(args.len()) {
            return Err(format!("wrong number of arguments for '{}'", command.name));
        }
        // Before version 7, Redis logged scripts rather than their effects.
        let has_effects = command.is_logged()
            || command.flags.contains(Flags::READONLY)
            || matches!(command.handler, Handler::Script(_));
        match (command.handler, place.transaction) {
            (Handler::Control(Verb::Multi), None) => place.transaction = Some(self.commands.len()),
            (Handler::Control(Verb::Exec), Some(first)) => {
                let (len, commands) = (self.commands.len() - first, &mut self.commands[first..]);
                commands
                    .iter_mut()
                    .take(1)
                    .for_each(|opener| opener.opens = len);
                place.transaction = None;
            }
            (Handler::Control(_), _) => return Err(format!("'{}' is out of place", command.name)),
            _ if has_effects => self.commands.push(Logged {
                command,
                db: place.db,
                spans: first_span..self.spans.len(),
                offset: offset + at as u64,
                opens: 0,
            }),
            _ if command.name == "select" => {
                place.db = args
                    .int(1)
                    .ok()
                    .and_then(DbIndex::new)
                    .ok_or("there is no such database")?;
            }
            _ => self.asks_for_ack |= command.name == "replconf" && args.is(1, "getack"),
        }
        Ok(Some(end))
    }
}

/// This server's own records, but for PUBLISH and SPUBLISH.
pub fn without_messages(records: &[u8]) -> Vec<u8> {
    let (mut bytes, mut spans, mut at, mut kept) = (records.to_vec(), Vec::new(), 0, 0);
    while at < records.len() {
        spans.clear();
        let Ok(Frame::Complete { end }) = Parser::default().parse(
            &mut bytes[..records.len().min(WINDOW)],
            at,
            NO_LIMITS,
            &mut spans,
        ) else {
            // The rest is past the parser's window, and a message in an AOF does no harm.
            break;
        };
        let args = Args::new(records, &spans, &NO_ROUTER);
        if !args.is(0, "publish") && !args.is(0, "spublish") {
            bytes.copy_within(at..end, kept);
            kept += end - at;
        }
        at = end;
    }
    bytes.drain(kept..at);
    bytes
}
