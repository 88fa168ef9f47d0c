//! Notes what a tracking client's commands read, and sends it the invalidations that the shards
//! leave in the moment.

use std::sync::Arc;

use bytes::{Buf, Bytes};

use super::{Args, Categories, Flags, Registered};
use crate::admin::Scene;
use crate::clients::{Client, ClientId, Ending, Mail, TrackingOptions};
use crate::keyspace::{Db, Invalidation};
use crate::resp::{Encoder, Protocol};

/// Follows a command, whether or not it failed. If it only reads, the client of the running step is
/// told of the next change to its keys. A script does not count, but the commands that it calls do.
#[inline]
pub fn note_reads(db: &mut Db, command: &Registered, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        match command.only_key {
            Some(at) => db.track(args.key(at)),
            None => _ = command.for_each_key(args, |at, _| db.track(args.key(at))),
        }
    }
}

/// Likewise, for one key of a split command.
#[inline]
pub fn note_piece(db: &mut Db, command: &Registered, args: &Args) {
    if db.is_tracking_reads() && is_plain_read(command) {
        db.track(args.key(0));
    }
}

fn is_plain_read(command: &Registered) -> bool {
    command.flags.contains(Flags::READONLY) && !command.categories.contains(Categories::SCRIPTING)
}

/// Follows a command or a transaction.
#[inline]
pub fn send(scene: &Scene, db: &mut Db) {
    let pending = &mut db.moment().tracking.invalidations;
    if !pending.is_empty() {
        pending.drain(..).for_each(|one| send_one(scene, one));
    }
}

/// Follows the last of the steps that ran together. A prefix's clients get one message for them all.
#[cold]
pub fn settle(scene: &Scene, db: &mut Db) {
    db.settle_tracking();
    send(scene, db);
    for (prefix, changed) in std::mem::take(&mut db.moment().tracking.broadcasts) {
        let names: Vec<_> = changed.keys().map(|name| &**name).collect();
        let mut message = Message::new(Some(&names));
        for client in find_all(scene, db.followers(&prefix)) {
            if !client.tracking.options().contains(TrackingOptions::NOLOOP) {
                message.send(scene, &client);
                continue;
            }
            let others = changed.iter().filter(|(_, by)| **by != Some(client.id.0));
            let others: Vec<_> = others.map(|(name, _)| &**name).collect();
            if !others.is_empty() {
                Message::new(Some(&others)).send(scene, &client);
            }
        }
    }
}

fn send_one(scene: &Scene, invalidation: Invalidation) {
    let Invalidation::Key(tracked) = invalidation else {
        let (mut message, all) = (Message::new(None), scene.admin.clients.all());
        let tracking = all.iter().filter(|client| client.tracking.is_on());
        return tracking.for_each(|client| message.send(scene, client));
    };
    let names = [tracked.key.borrow().name];
    let mut message = Message::new(Some(&names));
    for client in find_all(scene, tracked.readers.iter().copied()) {
        // It may have stopped since it read the key, or started again in the other mode.
        let options = client.tracking.options();
        if options.contains(TrackingOptions::ON) && !options.contains(TrackingOptions::BCAST) {
            message.send(scene, &client);
        }
    }
}

fn find_all(scene: &Scene, ids: impl Iterator<Item = u64>) -> impl Iterator<Item = Arc<Client>> {
    ids.filter_map(|id| scene.admin.clients.find(ClientId(id)))
}

/// It is encoded at most once for each protocol.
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

    fn send(&mut self, scene: &Scene, client: &Client) {
        let Some(id) = client.tracking.redirect() else {
            if client.mode().protocol == Protocol::Resp3 {
                self.send_to(scene, client);
            }
            return;
        };
        let target = scene.admin.clients.find(id);
        if let Some(target) = target.filter(|target| target.mode().ending == Ending::Open) {
            return self.send_to(scene, &target);
        }
        client.tracking.break_redirect();
        if client.mode().protocol == Protocol::Resp3 {
            let notice = encode(Protocol::Resp3, &["tracking-redir-broken"], |out| {
                out.int(id.0 as i64)
            });
            post(scene, client, notice);
        }
    }

    /// RESP2 has no way to tell a client that is not subscribed.
    fn send_to(&mut self, scene: &Scene, receiver: &Client) {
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
        post(scene, receiver, encoded.clone());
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

fn post(scene: &Scene, receiver: &Client, mut rest: Bytes) {
    let mail = Mail {
        position: scene.position,
        kind: rest.get_u8(),
        rest,
        is_reply: false,
    };
    let clients = &scene.admin.clients;
    let waiting = clients.send_out_of_order(receiver, mail);
    clients.enforce_output_limit(receiver, waiting, scene.config, scene.now());
}
