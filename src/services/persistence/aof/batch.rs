//! Parses the commands of an AOF or of a primary's stream into batches that can be replayed.

use std::ops::Range;

use bytes::Bytes;

use super::slot_moves::dropped_slots;
use crate::catalog::{Args, CommandSpec, Flags, Registry, Traits};
use crate::commands::{Handler, Verb, handler_of};
use crate::resp::{Frame, FrameLimits, Parser, Span};
use crate::state::cluster::{NodeId, SlotSet, SourceNotice};
use crate::state::persistence::{hinted_name, wrapped};
use crate::store::keyspace::DbIndex;
use crate::store::rdb::quoted;

/// Arguments are found by 32-bit offsets.
pub const WINDOW: usize = u32::MAX as usize;
pub const NO_LIMITS: FrameLimits = FrameLimits::Authenticated {
    max_bulk_len: WINDOW,
};

pub struct Logged {
    pub command: &'static CommandSpec,
    pub db: DbIndex,
    pub spans: Range<usize>,
    /// Where the command begins in the file.
    pub offset: u64,
    /// If this command is the first of a transaction, the number of commands in that transaction. Otherwise 0.
    pub opens: usize,
}

/// Slots whose keys are to be deleted, because they have moved to another node.
pub struct SlotDrop {
    pub slots: SlotSet,
    /// How many of the batch's commands come before it.
    pub after: usize,
    /// Where the record ends. If that is past the batch's input, the record's transaction was incomplete.
    pub end: usize,
}

/// The commands that may change data or send a message. MULTI, EXEC and SELECT are left out.
#[derive(Default)]
pub struct LogBatch {
    pub input: Bytes,
    pub spans: Vec<Span>,
    pub commands: Vec<Logged>,
    pub slot_drops: Vec<SlotDrop>,
    pub notices: Vec<SourceNotice>,
    /// Whether a command may have been logged under a name that differs from this server's name for it.
    pub has_other_names: bool,
    /// Whether the batch contained REPLCONF GETACK.
    pub asks_for_ack: bool,
    /// The node that a stopping primary has told to take its place, with `CLUSTER FAILOVER FORCE REPLICAID`.
    pub successor: Option<NodeId>,
}

/// The state that earlier records of the log leave for the next one.
#[derive(Clone, Copy, Default)]
pub struct LogState {
    pub db: DbIndex,
    /// Where the open transaction begins among the batch's commands.
    transaction: Option<usize>,
    /// The real command of the next record, if a `rename-command` hint came before it.
    hinted: Option<&'static CommandSpec>,
    /// Whether shardine wrote this part of the log. If so, a name with no hint is the command's real name.
    pub has_real_names: bool,
}

impl LogState {
    pub fn in_database(db: DbIndex) -> Self {
        Self {
            db,
            ..Self::default()
        }
    }

    /// Whether a batch must not end here. A hint and its command stay together, as a transaction does.
    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some() || self.hinted.is_some()
    }

    /// Finds a record's command. Redis logs the names that `rename-command` gives, except in records that it
    /// generates itself, so both names are tried.
    #[inline]
    fn identify(&mut self, args: &Args) -> Option<&'static CommandSpec> {
        let real = Registry::get();
        let name = args.get(0);
        let by_new_name = || {
            let command = Registry::served().find(name)?;
            Some(&real.all()[usize::from(command.id)])
        };
        let command = match self.hinted.take() {
            Some(command) => command,
            None if self.has_real_names => real.find(name).or_else(by_new_name)?,
            None => by_new_name().or_else(|| real.find(name))?,
        };
        match args.optional(1).filter(|_| !command.subcommands.is_empty()) {
            Some(name) => real.find_subcommand(command, name),
            None => Some(command),
        }
    }
}

impl LogBatch {
    /// Parses the command at `at` into the batch. Returns where it ends, or `None` if it is incomplete.
    /// `buffer` will become the batch's input, and begins at `offset` in the file.
    pub fn read(
        &mut self,
        parser: &mut Parser,
        buffer: &mut [u8],
        at: usize,
        offset: u64,
        state: &mut LogState,
    ) -> Result<Option<usize>, String> {
        if buffer[at] != b'*' {
            return Err(format!("expected '*', got '{}'", buffer[at].escape_ascii()));
        }
        let len = buffer.len();
        let first_span = self.spans.len();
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
        if let [name, argument] = self.spans[first_span..]
            && let Some(len) = wrapped(name.of(buffer), argument.of(buffer)).map(<[u8]>::len)
        {
            self.spans.truncate(first_span);
            // The argument ends before the record's last line break.
            state.hinted = Some(self.unwrap(&mut buffer[..end - 2], len)?);
        }
        let args = Args::unrouted(buffer, &self.spans[first_span..]);
        if args.len() == 2
            && let Some(name) = hinted_name(args.get(0), args.get(1))
        {
            let command = Registry::get().find(name);
            state.hinted = Some(command.ok_or_else(|| unknown(name, None))?);
            self.has_other_names = true;
            return Ok(Some(end));
        }
        self.has_other_names |= !std::ptr::eq(Registry::served(), Registry::get());
        let command = state.identify(&args);
        if command.is_none_or(|command| command.keys.is_empty())
            && let Some(slots) = dropped_slots(&args)
        {
            let after = self.commands.len();
            let drop = (!slots.is_empty()).then_some(SlotDrop { slots, after, end });
            self.slot_drops.extend(drop);
            self.notices.extend(SourceNotice::parse(&args));
            return Ok(Some(end));
        }
        let command = command.ok_or_else(|| unknown(args.get(0), args.optional(1)))?;
        if !command.accepts(args.len()) {
            return Err(format!("wrong number of arguments for '{}'", command.name));
        }
        // Before version 7, Redis logged scripts rather than their effects.
        let has_effects = command.is_logged()
            || command.flags.contains(Flags::READONLY)
            || matches!(handler_of(command), Handler::Script(_));
        match (handler_of(command), state.transaction) {
            (Handler::Control(Verb::Multi), None) => state.transaction = Some(self.commands.len()),
            (Handler::Control(Verb::Exec), Some(first)) => {
                let len = self.commands.len() - first;
                let commands = &mut self.commands[first..];
                commands
                    .iter_mut()
                    .take(1)
                    .for_each(|opener| opener.opens = len);
                state.transaction = None;
            }
            (Handler::Control(_), _) => return Err(format!("'{}' is out of place", command.name)),
            _ if has_effects => self.commands.push(Logged {
                command,
                db: state.db,
                spans: first_span..self.spans.len(),
                offset: offset + at as u64,
                opens: 0,
            }),
            _ if command.has(Traits::SELECTS_DATABASE) => {
                let index = args.int(1).ok().and_then(DbIndex::new);
                state.db =
                    index.ok_or_else(|| format!("there is no database {}", quoted(args.get(1))))?;
            }
            _ if !command.has(Traits::CONTROLS_LINK) => {}
            _ if args.is(3, "replicaid") => {
                self.successor = args.optional(4).and_then(NodeId::parse)
            }
            _ => self.asks_for_ack |= args.is(1, "getack"),
        }
        Ok(Some(end))
    }

    /// Parses the wrapped command in the last `len` bytes. It has its real name, whatever `rename-command` says.
    #[cold]
    fn unwrap(&mut self, buffer: &mut [u8], len: usize) -> Result<&'static CommandSpec, String> {
        let (at, first_span) = (buffer.len() - len, self.spans.len());
        let frame = (buffer.get(at) == Some(&b'*'))
            .then(|| Parser::default().parse(buffer, at, NO_LIMITS, &mut self.spans));
        match (frame, self.spans.get(first_span)) {
            (Some(Ok(Frame::Complete { end })), Some(name)) if end == buffer.len() => {
                let name = name.of(buffer);
                (Registry::get().find(name)).ok_or_else(|| unknown(name, None))
            }
            _ => Err("a wrapped command is malformed".into()),
        }
    }

    #[inline]
    pub fn args(&self, logged: &Logged) -> Args<'_> {
        Args::unrouted(&self.input, &self.spans[logged.spans.clone()])
    }

    /// Names a command and its first key, for an error.
    pub fn describe(&self, logged: &Logged) -> String {
        let args = self.args(logged);
        let mut first = None;
        let name = logged.command.name;
        (logged.command).for_each_key(&args, |at, _| _ = first.get_or_insert(at));
        match first.and_then(|at| args.optional(at)) {
            Some(key) => format!("'{name}' on the key {}", quoted(key)),
            None => format!("'{name}'"),
        }
    }
}

/// The message includes the first argument, which is nearly always the command's key.
fn unknown(name: &[u8], argument: Option<&[u8]>) -> String {
    let on = argument.map_or(String::new(), |key| format!(" on {}", quoted(key)));
    format!("unknown command {}{on}", quoted(name))
}
