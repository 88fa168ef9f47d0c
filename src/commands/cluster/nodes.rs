//! The subcommands that change who is in the cluster, and in which role.

use std::net::IpAddr;

use super::{acknowledge, change, has_keys, membership};
use crate::catalog::{Args, Keyword};
use crate::commands::Context;
use crate::config::ClusterSettings;
use crate::primitives::number::parse_int;
use crate::resp::{Error, Outcome, Reply};
use crate::state::cluster::{BusAddress, Durability, Manner, Reset};
use crate::store::keyspace::Db;

pub fn meet(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| view.meet(parse_address(&args)?))
}

fn parse_address(args: &Args) -> Result<BusAddress, Error> {
    if args.len() > 5 {
        return Err(args.subcommand_misuse());
    }
    let number = |at, before| {
        parse_int(args.get(at)).ok_or_else(|| Error::quoting(before, args.get(at), ""))
    };
    let port = number(3, "ERR Invalid base port specified: ")?;
    let bus_port = match args.len() {
        5 => number(4, "ERR Invalid bus port specified: ")?,
        _ => port.saturating_add(ClusterSettings::PORT_OFFSET.into()),
    };
    let valid = |port: i64| u16::try_from(port).ok().filter(|&port| port != 0);
    let address = || {
        let ip: IpAddr = str::from_utf8(args.get(2)).ok()?.parse().ok()?;
        Some(BusAddress {
            ip: ip.to_string().into(),
            port: valid(port)?,
            other_port: 0,
            bus_port: valid(bus_port)?,
        })
    };
    address().ok_or_else(|| {
        Error::quoting(
            "ERR Invalid node address specified: ",
            args.get(2),
            &format!(":{port}"),
        )
    })
}

pub fn forget(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| view.forget(args.get(2)))
}

pub fn replicate(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        view.replicate(args.get(2), has_keys(db))
    })
}

/// The one keyword that may follow the subcommand.
fn option<T: Copy>(args: &Args, default: T, choices: [(&[u8], T); 2]) -> Result<T, Error> {
    match args.len() {
        2 => Ok(default),
        3 => {
            let word = Keyword::new(args.get(2));
            let found = choices.iter().find(|(name, _)| **name == *word);
            found.map(|&(_, choice)| choice).ok_or(Error::SYNTAX)
        }
        _ => Err(args.subcommand_misuse()),
    }
}

pub fn failover(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    let manners = [
        (&b"FORCE"[..], Manner::Forced),
        (b"TAKEOVER", Manner::Takeover),
    ];
    change(context, reply, |view| {
        view.fail_over(option(&args, Manner::Agreed, manners)?)
    })
}

pub fn reset(context: &Context, db: &mut Db, args: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        let reset = option(
            &args,
            Reset::Soft,
            [(b"SOFT", Reset::Soft), (b"HARD", Reset::Hard)],
        )?;
        if view.myself().is_primary() && has_keys(db) {
            return Err(Error::new(
                "ERR CLUSTER RESET can't be called with master nodes containing keys",
            ));
        }
        view.reset(reset);
        Ok(())
    })
}

pub fn saveconfig(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    membership(context)?.view().request_save();
    acknowledge(context, reply, Durability::Synced, "OK".into())
}

pub fn set_config_epoch(context: &Context, _: &mut Db, args: Args, reply: Reply) -> Outcome {
    change(context, reply, |view| {
        let epoch = args.int(2)?;
        let invalid = |_| format!("ERR Invalid config epoch specified: {epoch}");
        view.set_config_epoch(epoch.try_into().map_err(invalid)?)
    })
}

pub fn bumpepoch(context: &Context, _: &mut Db, _: Args, reply: Reply) -> Outcome {
    let mut view = membership(context)?.view();
    let outcome = if view.bump_epoch() { "BUMPED" } else { "STILL" };
    acknowledge(
        context,
        reply,
        Durability::Synced,
        format!("{outcome} {}", view.myself().config_epoch),
    )
}
