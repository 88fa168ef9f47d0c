//! The commands that describe a set or one of its elements.

use std::ops::{Bound, RangeBounds};

use super::READ;
use super::add::reply_with_truth;
use super::set::{VectorSet, similarity};
use super::shared::SharedSet;
use crate::catalog::{Args, Tip};
use crate::commands::Command;
use crate::commands::extensions::vectors::{Encoding, NodeId};
use crate::commands::sample::Sample;
use crate::primitives::number::parse_int;
use crate::resp::{Encoder, Error, Outcome, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[
    Command::read("vcard", 2, |db, args, reply| {
        reply.count(db.get::<SharedSet>(args.key(1))?.map_or(0, |set| set.len()))
    })
    .fast()
    .keys(READ)
    .doc("key", "Counts the elements of a vector set."),
    Command::read("vdim", 2, |db, args, reply| {
        let set = db.get::<SharedSet>(args.key(1))?;
        reply.count(
            set.ok_or(Error::new("ERR key does not exist"))?
                .codes
                .dimensions,
        )
    })
    .fast()
    .keys(READ)
    .doc("key", "Gives the number of dimensions that a set stores."),
    Command::read("vismember", 3, |db, args, reply| {
        reply_with_truth(reply, find(db, args)?.is_some())
    })
    .keys(READ)
    .doc("key element", "Says whether a vector set has an element."),
    Command::read("vgetattr", 3, |db, args, reply| {
        let element = find(db, args)?.map(|(set, node)| set.elements.get(node));
        reply.bulk_or_null(element.and_then(|it| it.attributes.as_deref()))
    })
    .fast()
    .keys(READ)
    .doc("key element", "Returns an element's attributes."),
    Command::read("vemb", -3, embedding).fast().keys(READ).doc(
        "key element [RAW]",
        "Returns an element's vector, as exactly as it is stored.",
    ),
    Command::read("vlinks", -3, links).fast().keys(READ).doc(
        "key element [WITHSCORES]",
        "Lists an element's neighbours in each layer of the graph.",
    ),
    Command::read("vinfo", 2, info)
        .fast()
        .keys(READ)
        .doc("key", "Describes a vector set."),
    Command::read("vrandmember", -2, random)
        .keys(READ)
        .tips(&[Tip::RandomOutput])
        .doc(
            "key [count]",
            "Picks elements at random; a negative count allows repeats.",
        ),
    Command::read("vrange", -4, range).keys(READ).doc(
        "key start end [count]",
        "Lists the elements whose names lie in a range, in order.",
    ),
];

fn find<'a>(db: &'a mut Db, args: Args) -> Result<Option<(&'a VectorSet, NodeId)>, Error> {
    let set = db.get::<SharedSet>(args.key(1))?;
    Ok(set.and_then(|set| Some((&**set, set.elements.find(args.get(2))?))))
}

fn encoding_name(set: &VectorSet) -> &'static str {
    match set.codes.encoding {
        Encoding::Float => "f32",
        Encoding::Byte => "int8",
        Encoding::Bit => "bin",
    }
}

fn embedding(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    match args.len() {
        5.. => return Err(Error::arity("vemb")),
        4 if !args.is(3, "raw") => return Err(Error::new("ERR invalid option")),
        _ => {}
    }
    let Some((set, node)) = find(db, args)? else {
        return reply.null();
    };
    if args.len() == 3 {
        let mut out = reply.array(set.codes.dimensions);
        (set.vector(node).into_iter()).for_each(|part| out.double(part.into()));
        return out.done();
    }
    let has_range = set.codes.encoding == Encoding::Byte;
    let mut out = reply.array(3 + usize::from(has_range));
    out.status(encoding_name(set));
    out.bulk(set.codes.components(node));
    out.double(set.elements.get(node).length.into());
    if has_range {
        out.double(set.codes.header(node).range.into());
    }
    out.done()
}

fn links(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let shows_scores = args.is(3, "withscores");
    if args.len() > 3 + usize::from(shows_scores) {
        return Err(Error::arity("vlinks"));
    }
    let Some((set, node)) = find(db, args)? else {
        return reply.null();
    };
    let (level, mut distances) = (set.graph.level(node), Vec::new());
    let mut out = reply.array(level + 1);
    for layer in (0..=level).rev() {
        let links = set.graph.links(node, layer);
        if shows_scores {
            set.codes.distances_from_node(node, links, &mut distances);
            out.map(links.len());
        } else {
            out.array(links.len());
        }
        for (at, &other) in links.iter().enumerate() {
            out.bulk(&set.elements.get(other).name);
            (distances.get(at).into_iter()).for_each(|&it| out.double(similarity(it)));
        }
    }
    out.done()
}

fn info(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let Some(set) = db.get::<SharedSet>(args.key(1))? else {
        return reply.null_array();
    };
    let inputs = set.projection.as_ref().map_or(0, |it| it.inputs);
    let figures = [
        ("hnsw-m", set.graph.m),
        ("vector-dim", set.codes.dimensions),
        ("projection-input-dim", inputs),
        ("size", set.len()),
        ("max-level", set.graph.top_level()),
        ("attributes-count", set.elements.with_attributes),
        ("vset-uid", set.serial as usize),
        ("hnsw-max-node-uid", set.insertions as usize),
    ];
    let mut out = reply.map(1 + figures.len());
    out.status("quant-type");
    out.status(encoding_name(set));
    for (name, figure) in figures {
        out.status(name);
        out.count(figure);
    }
    out.done()
}

fn random(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let sample = match args.optional(2).map(parse_int) {
        _ if args.len() > 3 => return Err(Error::arity("vrandmember")),
        Some(None) => return Err(Error::new("ERR COUNT value is not an integer")),
        Some(Some(0)) => return reply.array(0).done(),
        Some(_) => Some(Sample::parse(&args)?),
        None => None,
    };
    let mut rng = db.rng();
    let (set, sample) = match (db.get::<SharedSet>(args.key(1))?, sample) {
        (None, None) => return reply.null(),
        (None, _) => return reply.array(0).done(),
        (Some(set), None) => {
            return reply.bulk(&set.elements.get(rng.u32(..set.len() as u32)).name);
        }
        (Some(set), Some(sample)) => (set, sample),
    };
    let mut out = reply.array(sample.size(set.len()));
    let nodes = 0..set.len() as NodeId;
    let pick = |rng: &mut fastrand::Rng| Some((rng.u32(nodes.clone()), ()));
    let all = nodes.clone().map(|node| (node, ()));
    sample.draw(&mut rng, set.len(), all, pick, |node, ()| {
        let name = &set.elements.get(node).name;
        out.bulk(name);
        name.len()
    })?;
    out.done()
}

/// Returns `None` for the infinity that belongs at the other end.
fn bound<'a>(text: &'a [u8], open: u8, end: &str) -> Result<Option<Bound<&'a [u8]>>, Error> {
    match text {
        [b'[', name @ ..] if !name.is_empty() => Ok(Some(Bound::Included(name))),
        [b'(', name @ ..] if !name.is_empty() => Ok(Some(Bound::Excluded(name))),
        [sign @ (b'-' | b'+')] => Ok((*sign == open).then_some(Bound::Unbounded)),
        _ => Err(format!("ERR invalid {end} range format").into()),
    }
}

fn range(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    if args.len() > 5 {
        return Err(Error::arity("vrange"));
    }
    let count = args.optional(4).map_or(Some(-1), parse_int);
    let count = count.ok_or(Error::new("ERR invalid COUNT value"))?;
    let start = bound(args.get(2), b'-', "start")?;
    let (start, end) = start
        .zip(bound(args.get(3), b'+', "end")?)
        .ok_or(Error::new(
            "ERR '-' can only be used as first argument, '+' only as second",
        ))?;
    let Some(set) = db.get::<SharedSet>(args.key(1))? else {
        return reply.array(0).done();
    };
    let first = match start {
        Bound::Included(name) | Bound::Excluded(name) => name,
        Bound::Unbounded => b"",
    };
    let names = (set.elements.in_order_from(first))
        .map(|node| &*set.elements.get(node).name)
        .skip_while(|&name| start == Bound::Excluded(name))
        .take_while(|&name| RangeBounds::<[u8]>::contains(&(Bound::Unbounded, end), name))
        .take(count.try_into().unwrap_or(usize::MAX));
    let mut out = reply.encoder();
    out.counted(Encoder::array, |out| names.map(|it| out.bulk(it)).count());
    out.done()
}
