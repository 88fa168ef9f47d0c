//! Puts new routes in force, and redirects the blocked and subscribed clients whose slots have moved.

use std::sync::Arc;

use crate::catalog::{Registry, Topic};
use crate::commands::blocking::release;
use crate::engine::{Engine, JobPoster};
use crate::resp::{Encoder, Error};
use crate::state::clients::{Client, Push, PushCause, WaitEnd};
use crate::state::cluster::{Need, Owner, Routes};
use crate::state::{ServiceThread, StepContext};
use crate::store::keyspace::{Db, Slot};

/// Only this type writes the routes.
pub struct RoutePublisher {
    engine: Arc<Engine>,
    pub job_poster: JobPoster,
}

impl RoutePublisher {
    pub fn new(engine: Arc<Engine>, clock: fn() -> u64) -> Self {
        let job_poster = JobPoster::new(Arc::clone(&engine), ServiceThread::Cluster, clock);
        Self { engine, job_poster }
    }

    /// Returns once every command that was checked under the old routes has run. Does nothing if the routes are
    /// unchanged.
    pub fn publish(&mut self, routes: Routes) {
        if routes != **self.engine.server.routes.load() {
            let (old, stats) = (
                self.engine.server.routes.load(),
                &self.engine.server.diagnostics.slot_stats,
            );
            if stats.is_on() {
                let is_served = |it: &Routes, slot| {
                    matches!(it.owner(slot), Owner::Myself | Owner::MyPrimary(_))
                };
                stats.reset(
                    Slot::all().filter(|&slot| is_served(&old, slot) != is_served(&routes, slot)),
                );
            }
            let routes = Arc::new(routes);
            self.engine.server.routes.store(Arc::clone(&routes));
            self.engine.server.slot_moves.wake();
            self.engine.wait_for_turns();
            self.job_poster
                .run_job(move |context, db| redirect_clients(&routes, context, db));
        }
    }
}

/// Unblocks the clients that wait for keys, and unsubscribes those on shard channels, in slots that this node
/// no longer serves.
fn redirect_clients(routes: &Routes, context: &StepContext, db: &mut Db) {
    for client in context.server.clients.all() {
        if let Some(waiter) = client.waiter() {
            let command = Registry::by_id(waiter.command);
            let need = Need {
                is_asking: true,
                ..Need::of(&client, context.config).and(command)
            };
            // Reads may be allowed while the cluster is down, but a blocked read would wait for a write that
            // cannot come.
            let placed = match routes.down {
                Some(_) => Err(Routes::DOWN),
                None => routes
                    .place(Slot::of(waiter.keys[0].borrow().name), need)
                    .map_err(Error::from),
            };
            if let Err(error) = placed {
                release(context, db, &client, WaitEnd::Refused(error));
            }
        }
        if client.subscriptions(Topic::ShardChannel) > 0 {
            end_subscriptions(routes, context, &client);
        }
    }
}

fn end_subscriptions(routes: &Routes, context: &StepContext, client: &Arc<Client>) {
    let mut broker = context.server.clients.broker_mut();
    for name in broker.subscriptions_of(Topic::ShardChannel, client) {
        if matches!(
            routes.owner(Slot::of(&name)),
            Owner::Nobody | Owner::Other(_)
        ) {
            broker.unsubscribe(Topic::ShardChannel, &name, client);
            let mut notice = Vec::new();
            let mut out = Encoder::new(&mut notice, client.mode().protocol);
            out.push(3);
            out.bulk(b"sunsubscribe");
            out.bulk(&name);
            out.count(client.subscriptions(Topic::ShardChannel));
            let push = Push {
                cause: PushCause::Message,
                ..Push::reply(context.position, notice)
            };
            context.server.clients.send_message(client, push);
        }
    }
}
