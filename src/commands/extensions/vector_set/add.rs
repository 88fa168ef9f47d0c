//! The commands that change a set. As in Redis, they send no keyspace event of their own.

use super::projection::Projection;
use super::set::{DEFAULT_BUILD_EF, DEFAULT_M, M_RANGE, MAX_DIMENSIONS, VectorSet};
use super::shared::SharedSet;
use crate::catalog::{Args, KeySpec, KeyUse, Options};
use crate::commands::Command;
use crate::commands::extensions::vectors::Encoding;
use crate::primitives::number::{parse_double, parse_int};
use crate::resp::{Error, Outcome, Reply};
use crate::store::keyspace::{Db, Event, Stored};

pub const BAD_VECTOR: Error = Error::new("ERR invalid vector specification");
const MAX_EF: usize = 1_000_000;
const MAX_MATRIX_BYTES: usize = 1 << 30;
const CHANGED: &[KeySpec] = &[KeySpec::at(1, KeyUse::RW_ACCESS_UPDATE)];

pub const COMMANDS: &[Command] = &[
    Command::write("vadd", -5, add).denyoom().keys(CHANGED).doc(
        "key [REDUCE dim] <FP32 vector | VALUES count value [value ...]> element [CAS] [NOQUANT | Q8 | BIN] \
         [EF ef] [SETATTR attributes] [M links]",
        "Adds an element to a vector set, or gives it another vector.",
    ),
    Command::write("vrem", 3, remove)
        .keys(CHANGED)
        .doc("key element", "Removes an element from a vector set."),
    Command::write("vsetattr", 4, set_attributes)
        .fast()
        .keys(CHANGED)
        .doc(
            "key element json",
            "Gives an element attributes, or removes them if the text is empty.",
        ),
];

/// Reads `FP32` and its bytes, or `VALUES` and its numbers.
pub fn read_vector(words: &mut Options) -> Option<Vec<f32>> {
    let vector: Vec<f32> = match &*words.keyword()? {
        b"FP32" => match words.value().ok()?.as_chunks() {
            (floats, []) if floats.len() <= MAX_DIMENSIONS => {
                floats.iter().map(|&it| f32::from_le_bytes(it)).collect()
            }
            _ => return None,
        },
        b"VALUES" => {
            let count = number_within(words, 1, MAX_DIMENSIONS)?;
            let next = |_| Some(parse_double(words.value().ok()?)? as f32);
            (0..count).map(next).collect::<Option<_>>()?
        }
        _ => return None,
    };
    (!vector.is_empty()).then_some(vector)
}

pub fn number_within(words: &mut Options, least: usize, most: usize) -> Option<usize> {
    let number = usize::try_from(parse_int(words.value().ok()?)?).ok();
    number.filter(|it| (least..=most).contains(it))
}

pub fn read_ef(words: &mut Options) -> Result<usize, Error> {
    number_within(words, 1, MAX_EF).ok_or(Error::new("ERR invalid EF"))
}

pub fn wrong_dimensions(given: usize, set: &VectorSet) -> Error {
    let own = set.codes.dimensions;
    format!("ERR Vector dimension mismatch - got {given} but set has {own}").into()
}

pub fn project(projection: &Projection, vector: &[f32]) -> Result<Vec<f32>, Error> {
    let (given, expected) = (vector.len(), projection.inputs);
    match given == expected {
        true => Ok(projection.apply(vector)),
        false => Err(format!(
            "ERR Input dimension mismatch for projection - got {given} but projection expects {expected}"
        )
        .into()),
    }
}

struct Addition<'a> {
    reduced: Option<usize>,
    vector: Vec<f32>,
    name: &'a [u8],
    encoding: Encoding,
    ef: usize,
    m: usize,
    attributes: Option<&'a [u8]>,
    /// The arguments that are the option CAS, in order.
    cas_places: Vec<usize>,
}

impl<'a> Addition<'a> {
    fn parse(args: Args<'a>) -> Result<Self, Error> {
        let is_reduced = args.is(2, "reduce");
        let mut words = args.options(2 + usize::from(is_reduced));
        let reduced = is_reduced.then(|| number_within(&mut words, 1, MAX_DIMENSIONS));
        let reduced = reduced.map(|it| it.ok_or(BAD_VECTOR)).transpose()?;
        let vector = read_vector(&mut words).filter(|it| reduced <= Some(it.len()));
        let mut addition = Self {
            reduced,
            vector: vector.ok_or(BAD_VECTOR)?,
            name: words.value().map_err(|_| Error::arity("vadd"))?,
            encoding: Encoding::Byte,
            ef: DEFAULT_BUILD_EF,
            m: DEFAULT_M,
            attributes: None,
            cas_places: Vec::new(),
        };
        while let Some(option) = words.keyword() {
            match (&*option, words.remaining()) {
                // In Redis this moves work to another thread. Here the key's shard does it, with the same result.
                (b"CAS", left) => addition.cas_places.push(args.len() - left - 1),
                (b"NOQUANT", _) => addition.encoding = Encoding::Float,
                (b"Q8", _) => addition.encoding = Encoding::Byte,
                (b"BIN", _) => addition.encoding = Encoding::Bit,
                (b"EF", 1..) => addition.ef = read_ef(&mut words)?,
                (b"SETATTR", 1..) => addition.attributes = Some(words.value()?),
                (b"M", 1..) => {
                    let m = number_within(&mut words, *M_RANGE.start(), *M_RANGE.end());
                    addition.m = m.ok_or(Error::new("ERR invalid M"))?;
                }
                _ => return Err(Error::new("ERR invalid option after element")),
            }
        }
        Ok(addition)
    }

    /// Checks that the addition suits a set, and reduces its vector.
    fn fit(&mut self, set: &VectorSet) -> Result<(), Error> {
        let mismatch = |what| format!("ERR asked {what} mismatch with existing vector set").into();
        let (given, own) = (self.vector.len(), set.codes.dimensions);
        match (&set.projection, self.reduced) {
            _ if self.encoding != set.codes.encoding => return Err(mismatch("quantization")),
            _ if self.m != set.graph.m => return Err(mismatch("M value")),
            (None, None) if given == own => {}
            (None, Some(_)) if given == own => {
                return Err(Error::new(
                    "ERR cannot add projection to existing set without projection",
                ));
            }
            (Some(projection), Some(reduced)) if reduced == own => {
                self.vector = project(projection, &self.vector)?;
            }
            _ => return Err(wrong_dimensions(given, set)),
        }
        Ok(())
    }
}

fn add(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (key, mut addition) = (args.key(1), Addition::parse(args)?);
    let mut created = None;
    match db.check::<SharedSet>(key)? {
        Some(set) => addition.fit(set)?,
        None => {
            let inputs = addition.vector.len();
            let matrix_bytes = size_of::<f32>() * inputs * addition.reduced.unwrap_or(0);
            if matrix_bytes > MAX_MATRIX_BYTES {
                return Err(Error::new("ERR the matrix for REDUCE would pass 1 GB"));
            }
            db.has_room_in(key, matrix_bytes)?;
            let dimensions = addition.reduced.unwrap_or(inputs);
            let set = created.insert(VectorSet::new(addition.encoding, dimensions, addition.m));
            set.projection = addition.reduced.map(|it| Projection::new(inputs, it));
            addition.fit(set)?;
        }
    }
    let mut edit = db.edit::<SharedSet>(key, Event::NONE)?;
    let set = match &mut created {
        Some(set) => set,
        None => &mut **edit.change(),
    };
    let (node, is_new) = set.add(addition.name, addition.vector, addition.ef);
    if let Some(text) = addition.attributes {
        set.elements.set_attributes(node, text);
    }
    if let Some(set) = created {
        edit.put(SharedSet::new(set).into_object(), None);
    }
    // Redis crashes when it loads an AOF that has CAS.
    if !addition.cas_places.is_empty() {
        let kept = (0..args.len()).filter(|at| addition.cas_places.binary_search(at).is_err());
        edit.log(|record| _ = record.words(kept.map(|at| args.get(at))));
    }
    reply_with_truth(reply, is_new)
}

pub fn reply_with_truth(reply: Reply, truth: bool) -> Outcome {
    let mut out = reply.encoder();
    out.boolean(truth);
    out.done()
}

fn remove(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<SharedSet>(args.key(1), Event::NONE)?;
    let holder = (edit.get()).filter(|set| set.elements.find(args.get(2)).is_some());
    let len = holder.map(|set| set.len());
    match len {
        None => {}
        // An emptied set would send the event `del`, which Redis does not.
        Some(1) => _ = edit.remove(),
        Some(_) => _ = edit.change().remove(args.get(2)),
    }
    reply_with_truth(reply, len.is_some())
}

fn set_attributes(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let mut edit = db.edit::<SharedSet>(args.key(1), Event::NONE)?;
    let node = edit.get().and_then(|set| set.elements.find(args.get(2)));
    if let Some(node) = node {
        edit.change().elements.set_attributes(node, args.get(3));
    }
    reply_with_truth(reply, node.is_some())
}
