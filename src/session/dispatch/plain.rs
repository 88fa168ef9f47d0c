//! Runs of the commonest kind of request: whole, on one key, and with nothing in its way. They are parsed
//! and added in a loop of their own, which has few enough variables to keep them in registers.

use super::Dispatch;
use crate::catalog::{Args, CommandSpec, Flags};
use crate::commands::Handler;
use crate::commands::handler_of;
use crate::engine::{Source, StepTemplate};
use crate::resp::{FrameLimits, Span, whole_array};

pub struct PlainRun {
    pub end: usize,
    pub commands: u64,
    /// If the request after the run has been parsed already, the index of its first span and where it ends.
    pub next: Option<(usize, usize)>,
}

/// What requests with the same name and number of arguments have in common.
struct Kind {
    /// Tells these requests from all others. A long name has no signature.
    signature: Option<(u64, usize)>,
    command: &'static CommandSpec,
    key_at: usize,
    may_grow: bool,
    pattern: StepTemplate,
}

/// Packs a short command name and the number of arguments into two words, which are quick to compare.
#[inline(always)]
fn signature(args: &Args) -> Option<(u64, usize)> {
    let name = args.get(0);
    let ends = match (name.first_chunk(), name.last_chunk(), name) {
        (Some(&first), Some(&last), _) if name.len() <= 8 => {
            u64::from(u32::from_le_bytes(first)) << 32 | u64::from(u32::from_le_bytes(last))
        }
        (.., &[first, second, third]) => u32::from_le_bytes([first, second, third, 0]).into(),
        _ => return None,
    };
    Some((ends, args.len() << 4 | name.len()))
}

impl Dispatch<'_> {
    /// Takes requests from `start` on, until the share is full. `source` names the input.
    #[inline]
    pub fn take_plain(
        &mut self,
        input: &[u8],
        start: usize,
        spans: &mut Vec<Span>,
        source: Source,
    ) -> PlainRun {
        match (
            self.is_ordinary,
            self.routes.is_some() || self.restricted_user.is_some(),
        ) {
            (false, _) => PlainRun {
                end: start,
                commands: 0,
                next: None,
            },
            (_, false) => self.take_run::<false>(input, start, spans, source),
            (_, true) => self.take_run::<true>(input, start, spans, source),
        }
    }

    #[inline(never)]
    fn take_run<const IS_GUARDED: bool>(
        &mut self,
        input: &[u8],
        mut end: usize,
        spans: &mut Vec<Span>,
        source: Source,
    ) -> PlainRun {
        let router = &self.engine.router;
        let mut next = None;
        let mut last = None::<Kind>;
        let first_step = self.plan.len();
        let mut left = self.last_step - first_step;
        while left > 0 {
            let first_span = spans.len();
            let Some(after) = whole_array(
                input,
                end,
                FrameLimits::Authenticated {
                    max_bulk_len: usize::MAX,
                },
                spans,
            ) else {
                spans.truncate(first_span);
                break;
            };
            let args = Args::new(input, &spans[first_span..], router);
            let signature = (!args.is_empty()).then(|| signature(&args)).flatten();
            if signature.is_none() || last.as_ref().is_none_or(|kind| kind.signature != signature) {
                last = self.kind_of(&args, signature, source);
                if let Some(kind) = last.as_ref().filter(|kind| !kind.command.has_small_reply) {
                    let step = self.last_step - left;
                    self.narrow(step, kind.command);
                    left = self.last_step - step;
                }
            }
            if let Some(kind) = &last
                && let key = args.get(kind.key_at)
                && let Some(address) = if IS_GUARDED {
                    (self.checks()).plain_address(kind.command, key, self.is_replica_read, router)
                } else {
                    Some(router.key(key).address)
                }
                && (!kind.may_grow
                    || (self.allowance.draw_for(key, after - end)
                        && self.allowance.draw(after - end)))
            {
                self.plan.add_to_run(&kind.pattern, first_span, address);
                end = after;
                left -= 1;
            } else {
                next = Some((first_span, after));
                break;
            }
        }
        self.plan.end_run();
        PlainRun {
            end,
            commands: (self.plan.len() - first_step) as u64,
            next,
        }
    }

    #[inline(always)]
    fn kind_of(
        &self,
        args: &Args,
        signature: Option<(u64, usize)>,
        source: Source,
    ) -> Option<Kind> {
        let command = self.registry.find(args.optional(0)?)?;
        let (Handler::Keys(handler), Some(key_at)) = (handler_of(command), command.only_key) else {
            return None;
        };
        if !command.accepts(args.len()) || command.flags.intersects(self.barred?) {
            return None;
        }
        self.note_last(command);
        let source = Source {
            spans: args.len() as u32,
            ..source.of(command)
        };
        Some(Kind {
            signature,
            command,
            key_at,
            may_grow: command.flags.contains(Flags::DENYOOM),
            pattern: StepTemplate::new(handler, key_at, source, self.mode),
        })
    }
}
