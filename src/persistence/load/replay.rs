//! Runs an AOF's commands on an engine that has no workers, with the handlers that ran them first.

use std::path::Path;
use std::sync::Arc;

use crate::clients::{Client, Endpoints, Mode};
use crate::commands::Args;
use crate::engine::{Engine, Lanes, Poster, Request, Source};
use crate::persistence::aof::Batch;
use crate::persistence::files::Error;

pub struct Replayer {
    poster: Poster,
    client: Arc<Client>,
    clock: fn() -> u64,
}

impl Replayer {
    pub fn new(engine: Arc<Engine>, clock: fn() -> u64) -> Self {
        let client = engine.admin.clients.admit(Endpoints::none(), usize::MAX, 0);
        Self {
            poster: Poster::new(engine, 0),
            client: client.expect("there is no limit on clients"),
            clock,
        }
    }

    /// A command that is refused is an error, since it once changed something.
    pub fn run(&mut self, batch: Batch, path: &Path) -> Result<(), Error> {
        let (turn, engine) = self.poster.turn();
        let mut ends = Vec::with_capacity(batch.commands.len());
        for logged in &batch.commands {
            let request = Request {
                command: logged.command,
                args: &Args::new(
                    &batch.input,
                    &batch.spans[logged.spans.clone()],
                    &engine.router,
                ),
                source: Source {
                    first_span: logged.spans.start as u32,
                    spans: logged.spans.len() as u32,
                    ..Source::default()
                },
                mode: Mode {
                    db: logged.db,
                    ..Mode::default()
                },
            };
            turn.plan.add_queued(&self.client, request);
            ends.push(turn.plan.len());
        }
        (turn.inputs, turn.spans) = (vec![batch.input], batch.spans);
        self.poster.post(Lanes::Joined, self.clock);
        assert!(self.poster.help(), "no other thread has the engine");

        let (plan, mut reply) = (&mut self.poster.turn().0.plan, Vec::new());
        for (logged, end) in batch.commands.iter().zip(ends) {
            reply.clear();
            plan.merge_up_to(end, &mut reply);
            if let Some(error) = reply.strip_prefix(b"-") {
                let cause = format!(
                    "'{}' failed: {}",
                    logged.command.name,
                    error.trim_ascii().escape_ascii()
                );
                return Err(Error::damaged(path, logged.offset, cause));
            }
        }
        self.poster.clear();
        Ok(())
    }
}
