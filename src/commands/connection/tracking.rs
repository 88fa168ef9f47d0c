//! CLIENT TRACKING, and the subcommands that go with it.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::sync::Arc;

use crate::catalog::Args;
use crate::commands::Context;
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::clients::{Client, ClientId, TrackingOptions as Options};
use crate::store::keyspace::{Db, Prefix};

const OPTING: Options = Options::OPTIN.union(Options::OPTOUT);

#[derive(Default)]
struct Request {
    options: Options,
    redirect: Option<Arc<Client>>,
    prefixes: Vec<Prefix>,
}

impl Request {
    fn parse(context: &Context, args: &Args) -> Result<Self, Error> {
        let mut request = Self::default();
        let mut words = args.options(3);
        while let Some(word) = words.keyword() {
            match &*word {
                b"BCAST" => request.options |= Options::BCAST,
                b"OPTIN" => request.options |= Options::OPTIN,
                b"OPTOUT" => request.options |= Options::OPTOUT,
                b"NOLOOP" => request.options |= Options::NOLOOP,
                b"PREFIX" => request.prefixes.push(words.value()?.into()),
                b"REDIRECT" => {
                    let id = words.value()?;
                    if request.redirect.is_some() {
                        return Err(Error::new(
                            "ERR A client can only redirect to a single other client",
                        ));
                    }
                    let id = ClientId(parse_int(id).ok_or(Error::NOT_INTEGER)? as u64);
                    let missing = "ERR The client ID you want redirect to does not exist";
                    let target = context.server.clients.find(id);
                    request.redirect = Some(target.ok_or(Error::new(missing))?);
                }
                _ => return Err(Error::SYNTAX),
            }
        }
        Ok(request)
    }

    fn check_options(&self, current: Options) -> Result<(), Error> {
        let is_broadcast = self.options.contains(Options::BCAST);
        let fault = if !is_broadcast && !self.prefixes.is_empty() {
            "ERR PREFIX option requires BCAST mode to be enabled"
        } else if current.contains(Options::ON) && current.contains(Options::BCAST) != is_broadcast
        {
            "ERR You can't switch BCAST mode on/off before disabling tracking for this client, \
             and then re-enabling it with a different mode."
        } else if is_broadcast && self.options.intersects(OPTING) {
            "ERR OPTIN and OPTOUT are not compatible with BCAST"
        } else if self.options.contains(OPTING) {
            "ERR You can't specify both OPTIN mode and OPTOUT mode"
        } else if (self.options | current).contains(OPTING) {
            "ERR You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, \
             and then re-enabling it with a different mode."
        } else {
            return Ok(());
        };
        Err(Error::new(fault))
    }

    /// Names the first prefix that overlaps one that the client has, or a later one.
    fn check_prefixes(&self, existing: &BTreeSet<Prefix>) -> Result<(), Error> {
        let overlapping = overlapping(&self.prefixes);
        for (at, prefix) in self.prefixes.iter().enumerate() {
            let overlaps = |other: &&Prefix| other.starts_with(prefix) || prefix.starts_with(other);
            let fault = |whose: &str, other: &Prefix| {
                let end = b"'. Prefixes for a single client must not overlap.";
                let parts = [b"ERR Prefix '", &**prefix, whose.as_bytes(), other, end];
                Err(parts.concat().into())
            };
            // Only the empty prefix, which BCAST alone adds unchecked, can overlap the client's others.
            let neighbours = [
                existing.first(),
                existing.range::<Prefix, _>(..prefix).next_back(),
                existing
                    .range::<Prefix, _>((Bound::Included(prefix), Bound::Unbounded))
                    .next(),
            ];
            if let Some(other) = neighbours.into_iter().flatten().find(overlaps) {
                return fault("' overlaps with an existing prefix '", other);
            }
            if overlapping[at]
                && let Some(other) = self.prefixes[at + 1..].iter().find(overlaps)
            {
                return fault("' overlaps with another provided prefix '", other);
            }
        }
        Ok(())
    }
}

/// For each prefix, whether it overlaps any other. In sorted order, those that begin with one follow it.
fn overlapping(prefixes: &[Prefix]) -> Vec<bool> {
    let mut order: Vec<_> = (0..prefixes.len()).collect();
    order.sort_unstable_by_key(|&at| &prefixes[at]);
    let mut overlapping = vec![false; prefixes.len()];
    let mut root = None::<usize>;
    for at in order {
        match root.filter(|&root| prefixes[at].starts_with(&prefixes[root])) {
            Some(root) => (overlapping[root], overlapping[at]) = (true, true),
            None => root = Some(at),
        }
    }
    overlapping
}

pub fn tracking(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let request = Request::parse(context, &args)?;
    if args.is(2, "on") {
        start(db, context.client, request)?;
    } else if args.is(2, "off") {
        stop_tracking(db, context.client);
    } else {
        return Err(Error::SYNTAX);
    }
    reply.ok()
}

fn start(db: &mut Db, client: &Client, mut request: Request) -> Result<(), Error> {
    let current = client.tracking.options();
    let mut prefixes = client.tracking.prefixes();
    request.check_options(current)?;
    request.check_prefixes(&prefixes)?;
    if request.options.contains(Options::BCAST) && request.prefixes.is_empty() {
        request.prefixes.push(Prefix::default());
    }
    db.start_tracking(client.id.0, &request.prefixes)?;
    let own = &client.activity.prefix_bytes;
    for prefix in request.prefixes {
        let bytes = (prefix.len() + size_of::<Prefix>()) as u64;
        own.set(own.get() + bytes * u64::from(prefixes.insert(prefix)));
    }

    let mut options = request.options | Options::ON | current & Options::SPENT;
    if options.intersects(OPTING) {
        options |= current & Options::EXCEPTION;
    }
    client.tracking.set(options, request.redirect.as_deref());
    Ok(())
}

/// All shards must be held.
pub fn stop_tracking(db: &mut Db, client: &Client) {
    let prefixes = std::mem::take(&mut *client.tracking.prefixes());
    db.stop_tracking(client.id.0, prefixes.into_iter());
    client.activity.prefix_bytes.set(0);
    let spent = client.tracking.options() & Options::SPENT;
    client.tracking.set(spent, None);
}

pub fn caching(context: &Context, args: Args, reply: Reply) -> Outcome {
    let tracking = &context.client.tracking;
    let (needed, fault) = if !tracking.is_on() {
        return Err(Error::new(
            "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN \
             or OPTOUT mode enabled",
        ));
    } else if args.is(2, "yes") {
        let fault = "ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.";
        (Options::OPTIN, fault)
    } else if args.is(2, "no") {
        let fault = "ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.";
        (Options::OPTOUT, fault)
    } else {
        return Err(Error::SYNTAX);
    };
    if !tracking.options().contains(needed) {
        return Err(Error::new(fault));
    }
    tracking.make_exception();
    reply.ok()
}

pub fn getredir(context: &Context, _: Args, reply: Reply) -> Outcome {
    reply.int(context.client.tracking.shown_redirect())
}

pub fn info(context: &Context, _: Args, reply: Reply) -> Outcome {
    let tracking = &context.client.tracking;
    let has = |options| tracking.options().contains(options);
    let flags = [
        (has(Options::ON), "on"),
        (!has(Options::ON), "off"),
        (has(Options::BCAST), "bcast"),
        (has(Options::OPTIN), "optin"),
        (has(Options::OPTIN | Options::EXCEPTION), "caching-yes"),
        (has(Options::OPTOUT), "optout"),
        (has(Options::OPTOUT | Options::EXCEPTION), "caching-no"),
        (has(Options::NOLOOP), "noloop"),
        (tracking.is_redirect_broken(), "broken_redirect"),
    ];
    let flags: Vec<_> = flags.iter().filter(|(is_set, _)| *is_set).collect();

    let mut fields = reply.map(3);
    fields.field("flags").set(flags.len());
    flags.iter().for_each(|flag| fields.bulk(flag.1.as_bytes()));
    fields.field("redirect").int(tracking.shown_redirect());
    let prefixes = tracking.prefixes();
    fields.field("prefixes").array(prefixes.len());
    prefixes.iter().for_each(|prefix| fields.bulk(prefix));
    fields.done()
}
