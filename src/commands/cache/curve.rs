//! CACHE.CURVE, which predicts the hit ratio at other sizes of memory.

use crate::catalog::{Args, Categories, Flags};
use crate::commands::{Command, Context, Handler, MapReduce, Mapped};
use crate::resp::{Error, Outcome, Reply};

pub const COMMANDS: &[Command] = &[Command::new("cache.curve", -1, Handler::MapReduce(&CURVE))
    .flags(Flags::READONLY)
    .categories(Categories::KEYSPACE)
    .doc(
        "[GROUP name]",
        "Predicts the hit ratio with between a quarter of the memory and eight times as much.",
    )];

const CURVE: MapReduce = MapReduce {
    map: |db, _, _| {
        db.report_samples();
        db.publish();
        Box::new(())
    },
    reduce: curve,
    reads_server: true,
};

fn curve(context: &Context, _: Vec<Mapped>, args: Args, reply: Reply) -> Outcome {
    let group = match args.len() {
        1 => None,
        3 if args.is(1, "group") => Some(find_group(context, args.get(2))?),
        _ => return Err(Error::SYNTAX),
    };
    let eviction = &context.config.data.eviction;
    let curve = (context.server.predictor).curve(group, eviction, context.now());
    let curve = curve.ok_or(Error::new(
        "ERR there is no curve while 'cache-curve' is no",
    ))?;
    let known = curve
        .iter()
        .filter_map(|it| Some((it.bytes, it.hit_ratio?)));
    let mut out = reply.array(known.clone().count());
    for (bytes, hit_ratio) in known {
        out.array(2);
        out.int(bytes.try_into().unwrap_or(i64::MAX));
        out.double(super::groups::rounded(hit_ratio));
    }
    out.done()
}

fn find_group<'a>(context: &'a Context, name: &[u8]) -> Result<&'a str, Error> {
    if !context.client.user().may_read_all_under(name) {
        return Err(Error::new(
            "NOPERM No permissions to access the keys of this group",
        ));
    }
    let mut prefixes = context.config.groups.iter().map(|rule| &rule.prefix[..]);
    prefixes.find(|it| it.as_bytes() == name).ok_or_else(|| {
        Error::quoting(
            "ERR no group '",
            name,
            "' is declared. Declare it with 'cache-group'",
        )
    })
}
