//! PFDEBUG: a look inside a HyperLogLog, for tests and for people.

use super::{sketch, store};
use crate::catalog::{Args, Flags, KeySpec, KeyUse, Keyword};
use crate::commands::Command;
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Str};
use crate::store::types::hyperloglog::Registers;

pub const COMMANDS: &[Command] = &[Command::write("pfdebug", 3, pfdebug)
    .denyoom()
    .flags(Flags::ADMIN)
    .keys(&[KeySpec::at(2, KeyUse::RW.union(KeyUse::ACCESS))])
    .doc(
        "<ENCODING | TODENSE | GETREG> key",
        "Names a HyperLogLog's encoding, makes it dense, or does that and lists its registers.",
    )];

fn pfdebug(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut value = db.edit::<Str>(args.key(2), Event::NONE)?;
    if !value.exists() {
        return Err(Error::new("ERR The specified key does not exist"));
    }
    let old = sketch(value.get())?;
    let was_sparse = !old.is_dense();
    let lists_registers = match &*Keyword::new(args.get(1)) {
        b"ENCODING" => return reply.status(if was_sparse { "sparse" } else { "dense" }),
        b"TODENSE" => false,
        b"GETREG" => true,
        _ => {
            return Err(Error::quoting(
                "ERR Unknown PFDEBUG subcommand '",
                args.get(1),
                "'",
            ));
        }
    };
    let mut registers = Registers::default();
    registers.merge(old)?;
    if was_sparse {
        let dense = old.dense_with(&registers);
        store(&mut value, &dense);
    }
    if !lists_registers {
        return reply.flag(was_sparse);
    }
    let mut out = reply.array(registers.ranks().len());
    registers.ranks().for_each(|rank| out.int(rank.into()));
    out.done()
}
