//! Sends tracking clients the invalidations that a step has left behind.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::resp::{Encoder, Protocol};
use crate::state::StepContext;
use crate::state::clients::{Client, ClientId, Ending, Push, PushCause, TrackingOptions};
use crate::store::keyspace::{Db, Invalidation};

/// Sends the invalidations of single keys. It is called after each command or transaction.
#[inline]
pub fn send(context: &StepContext, db: &mut Db) {
    let pending = &mut db.exec().tracking.invalidations;
    if !pending.is_empty() {
        pending.drain(..).for_each(|one| send_one(context, one));
    }
}

/// Sends the invalidations of BCAST prefixes, after a lane's last step. A prefix's clients get one message
/// for all the keys that the lane has changed.
#[cold]
pub fn send_broadcasts(context: &StepContext, db: &mut Db) {
    db.enforce_tracking_limit();
    send(context, db);
    for (prefix, changed) in std::mem::take(&mut db.exec().tracking.broadcasts) {
        let names: Vec<_> = changed.keys().map(|name| &**name).collect();
        let mut message = Message::new(Some(&names));
        for client in find_all(context, db.followers(&prefix)) {
            if !client.tracking.options().contains(TrackingOptions::NOLOOP) {
                message.send(context, &client);
                continue;
            }
            let others = changed.iter().filter(|(_, by)| **by != Some(client.id.0));
            let others: Vec<_> = others.map(|(name, _)| &**name).collect();
            if !others.is_empty() {
                Message::new(Some(&others)).send(context, &client);
            }
        }
    }
}

fn send_one(context: &StepContext, invalidation: Invalidation) {
    let Invalidation::Key(tracked) = invalidation else {
        let mut message = Message::new(None);
        let all = context.server.clients.all();
        let tracking = all.iter().filter(|client| client.tracking.is_on());
        return tracking.for_each(|client| message.send(context, client));
    };
    let names = [tracked.key.borrow().name];
    let mut message = Message::new(Some(&names));
    for client in find_all(context, tracked.readers.iter().copied()) {
        // The client may have stopped tracking since it read the key, or started again in the other mode.
        let options = client.tracking.options();
        if options.contains(TrackingOptions::ON) && !options.contains(TrackingOptions::BCAST) {
            message.send(context, &client);
        }
    }
}

fn find_all(
    context: &StepContext,
    ids: impl Iterator<Item = u64>,
) -> impl Iterator<Item = Arc<Client>> {
    ids.filter_map(|id| context.server.clients.find(ClientId(id)))
}

/// An invalidation message, which is encoded at most once for each protocol.
struct Message<'a> {
    /// None stands for all keys.
    names: Option<&'a [&'a [u8]]>,
    push: Option<Bytes>,
    published: Option<Bytes>,
}

impl<'a> Message<'a> {
    fn new(names: Option<&'a [&'a [u8]]>) -> Self {
        Self {
            names,
            push: None,
            published: None,
        }
    }

    fn send(&mut self, context: &StepContext, client: &Client) {
        let Some(id) = client.tracking.redirect() else {
            if client.mode().protocol == Protocol::Resp3 {
                self.send_to(context, client);
            }
            return;
        };
        let target = context.server.clients.find(id);
        if let Some(target) = target.filter(|target| target.mode().ending == Ending::Open) {
            return self.send_to(context, &target);
        }
        client.tracking.break_redirect();
        if client.mode().protocol == Protocol::Resp3 {
            let notice = encode(Protocol::Resp3, &["tracking-redir-broken"], |out| {
                out.int(id.0 as i64)
            });
            post(context, client, notice);
        }
    }

    /// RESP2 has no way to tell a client that is not subscribed.
    fn send_to(&mut self, context: &StepContext, receiver: &Client) {
        let mode = receiver.mode();
        let (encoded, words): (_, &[_]) = match mode.protocol {
            Protocol::Resp3 => (&mut self.push, &["invalidate"]),
            _ if mode.subscribed => (&mut self.published, &["message", "__redis__:invalidate"]),
            _ => return,
        };
        let encoded = encoded.get_or_insert_with(|| {
            encode(mode.protocol, words, |out| match self.names {
                Some(names) => {
                    out.array(names.len());
                    names.iter().for_each(|name| out.bulk(name));
                }
                None => out.null(),
            })
        });
        post(context, receiver, encoded.clone());
    }
}

fn encode(protocol: Protocol, words: &[&str], last: impl FnOnce(&mut Encoder)) -> Bytes {
    let mut bytes = Vec::with_capacity(96);
    let mut out = Encoder::new(&mut bytes, protocol);
    out.push(words.len() + 1);
    words.iter().for_each(|word| out.bulk(word.as_bytes()));
    last(&mut out);
    bytes.into()
}

fn post(context: &StepContext, receiver: &Client, mut rest: Bytes) {
    let push = Push {
        position: context.position,
        kind: rest.get_u8(),
        rest,
        cause: PushCause::Invalidation,
    };
    let clients = &context.server.clients;
    let waiting = clients.send(receiver, push);
    clients.enforce_output_limit(receiver, waiting, context.config, context.now());
}
