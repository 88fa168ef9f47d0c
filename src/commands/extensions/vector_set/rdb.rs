//! A set's fields in an RDB file, as Redis has them. `docs/vector-sets.md` lists them.

use ahash::AHashMap;

use super::elements::Element;
use super::projection::Projection;
use super::set::{DEFAULT_BUILD_EF, DEFAULT_M, M_RANGE, MAX_DIMENSIONS, VectorSet};
use super::shared::SharedSet;
use crate::commands::extensions::vectors::{Code, Encoding, Header, MAX_LEVEL, NodeId};
use crate::store::types::added::{Added, Corrupt, FieldReader, FieldWriter};

/// In the order of their numbers.
const ENCODINGS: [Encoding; 3] = [Encoding::Float, Encoding::Byte, Encoding::Bit];
const HAS_PROJECTION: u64 = 1;
const HAS_ATTRIBUTES: u64 = 2;
const BAD_NODE: Corrupt = Corrupt("a vector set's node is malformed");
/// The graph may take this much memory, and this much more for each number that has been read of it.
const FREE_GRAPH_BYTES: usize = 16 << 20;
const GRAPH_BYTES_PER_NUMBER: usize = 1024;

/// Nodes are written in their first format, which leaves it to Redis to find each node's longest link.
pub fn save(set: &VectorSet, out: &mut dyn FieldWriter) {
    let encoding = ENCODINGS.iter().position(|&it| it == set.codes.encoding);
    let has_attributes = set.elements.with_attributes > 0;
    out.unsigned(set.codes.dimensions as u64);
    out.unsigned(set.len() as u64);
    out.unsigned((set.graph.m << 8 | encoding.expect("all are listed")) as u64);
    out.unsigned(
        u64::from(set.projection.is_some()) * HAS_PROJECTION
            + u64::from(has_attributes) * HAS_ATTRIBUTES,
    );
    if let Some(projection) = &set.projection {
        out.unsigned(projection.inputs as u64);
        out.string(&projection.matrix);
    }
    let mut numbers = Vec::new();
    for node in 0..set.len() as NodeId {
        let (element, level) = (set.elements.get(node), set.graph.level(node));
        out.string(&element.name);
        if has_attributes {
            out.string(element.attributes.as_deref().unwrap_or_default());
        }
        out.string(set.codes.components(node));
        numbers.extend([u64::from(node) + 1, level as u64]);
        for layer in 0..=level {
            let links = set.graph.links(node, layer);
            numbers.extend([links.len(), set.graph.most_links(layer)].map(|it| it as u64));
            let start = numbers.len();
            numbers.extend(links.iter().map(|&it| u64::from(it) + 1));
            numbers[start..].sort_unstable();
        }
        let range = set.codes.header(node).range;
        numbers.push(u64::from(range.to_bits()) << 32 | u64::from(element.length.to_bits()));
        out.unsigned(numbers.len() as u64);
        numbers.drain(..).for_each(|number| out.unsigned(number));
    }
}

/// The links of the nodes that have been read. They are made once every node is known.
#[derive(Default)]
struct Links {
    nodes: AHashMap<u64, NodeId>,
    /// A node, a layer, and the ID of a later node. A link's other end lists it too, and that is passed over.
    pending: Vec<(NodeId, u8, u64)>,
    numbers_read: usize,
}

pub fn load(input: &mut dyn FieldReader, _version: u16) -> Result<Added, Corrupt> {
    const BAD_SETTINGS: Corrupt = Corrupt("a vector set's settings are impossible");
    let (dimensions, count): (usize, NodeId) = (input.number()?, input.number()?);
    let (settings, flags): (usize, u64) = (input.number()?, input.unsigned()?);
    let encoding = *ENCODINGS.get(settings & 0xff).ok_or(BAD_SETTINGS)?;
    let m = Some(settings >> 8).filter(|&m| m > 0).unwrap_or(DEFAULT_M);
    let is_sound = (1..=MAX_DIMENSIONS).contains(&dimensions)
        && M_RANGE.contains(&m)
        && flags & !(HAS_PROJECTION | HAS_ATTRIBUTES) == 0;
    Corrupt::unless(is_sound, BAD_SETTINGS.0)?;
    let mut set = VectorSet::new(encoding, dimensions, m);
    if flags & HAS_PROJECTION != 0 {
        let (inputs, matrix): (usize, _) = (input.number()?, input.string()?);
        let fits =
            (1..=MAX_DIMENSIONS).contains(&inputs) && matrix.len() == 4 * inputs * dimensions;
        Corrupt::unless(fits, "a vector set's projection has the wrong size")?;
        let matrix = matrix.into();
        set.projection = Some(Projection { inputs, matrix });
    }
    let mut links = Links::default();
    for _ in 0..count {
        load_node(input, &mut set, &mut links, flags & HAS_ATTRIBUTES != 0)?;
    }
    links.make(&mut set)?;
    Ok(Added::new(SharedSet::new(set)))
}

fn load_node(
    input: &mut dyn FieldReader,
    set: &mut VectorSet,
    links: &mut Links,
    has_attributes: bool,
) -> Result<(), Corrupt> {
    let name = input.string()?;
    let attributes = has_attributes.then(|| input.string()).transpose()?;
    let components = input.string()?;
    let count = input.unsigned()?;
    let mut numbers = (0..count).map(|_| input.unsigned());
    let mut next = || numbers.next().unwrap_or(Err(BAD_NODE));
    let (id, kind) = (next()?, next()?);
    let (level, format) = (kind as usize & 0xff, kind >> 24);
    let is_sound = components.len() == set.codes.encoding.bytes_for(set.codes.dimensions)
        && level <= MAX_LEVEL
        && format <= 1
        && set.elements.find(&name).is_none()
        && links.nodes.insert(id, set.len() as NodeId).is_none()
        && set.graph.heap_bytes() < FREE_GRAPH_BYTES + GRAPH_BYTES_PER_NUMBER * links.numbers_read;
    Corrupt::unless(is_sound, BAD_NODE.0)?;
    let node = set.graph.push(level);
    set.graph.promote(node);
    for layer in 0..=level as u8 {
        let (len, _room) = (next()?, next()?);
        for _ in 0..len {
            let other = next()?;
            if !links.nodes.contains_key(&other) {
                links.pending.push((node, layer, other));
            }
        }
        if format == 1 {
            let _longest_link = next()?;
        }
    }
    let floats = next()?;
    Corrupt::unless(next().is_err(), BAD_NODE.0)?;
    let header = Header {
        range: f32::from_bits((floats >> 32) as u32),
        ..Header::default()
    };
    set.codes.push(&Code::new(header, &components));
    set.elements.push(Element {
        name: name[..].into(),
        attributes: attributes.filter(|it| !it.is_empty()).map(Into::into),
        length: f32::from_bits(floats as u32),
    });
    set.insertions = set.insertions.max(id);
    links.numbers_read += count as usize;
    Ok(())
}

impl Links {
    /// Redis lets a node have more links than its layer allows. Those are left out, and a node that is then left with
    /// none is linked anew.
    fn make(self, set: &mut VectorSet) -> Result<(), Corrupt> {
        let (graph, mut short) = (&mut set.graph, Vec::new());
        for (node, layer, id) in self.pending {
            let layer = usize::from(layer);
            let other = self.nodes.get(&id).copied().filter(|&other| {
                graph.level(other) >= layer && !graph.links(node, layer).contains(&other)
            });
            let other = other.ok_or(Corrupt("a vector set's link is impossible"))?;
            if graph.has_room(node, layer) && graph.has_room(other, layer) {
                graph.link(node, other, layer);
            } else {
                short.extend([node, other]);
            }
        }
        for node in short {
            if set.graph.is_isolated(node) {
                let code = set.encode(set.vector(node)).0;
                set.graph.connect(&set.codes, &code, node, DEFAULT_BUILD_EF);
            }
        }
        Ok(())
    }
}

#[cfg(feature = "samples")]
pub const SAMPLE: crate::store::types::added::Sample = crate::store::types::added::Sample {
    make: |words| {
        let mut set = VectorSet::new(ENCODINGS[words.len() % 3], 2, 4);
        set.projection = (words.len() % 2 == 1).then(|| Projection::new(3, 2));
        for (at, word) in words.iter().take(40).chain([&Vec::new()]).enumerate() {
            let (node, _) = set.add(word, vec![at as f32, word.len() as f32], 8);
            set.elements.set_attributes(node, word);
        }
        Added::new(SharedSet::new(set))
    },
    describe: crate::commands::extensions::sketch::saved_fields,
    exercise: |value| {
        let set: &mut VectorSet = value.downcast_mut::<SharedSet>().unwrap();
        let before = set.len();
        for name in 0..6 {
            set.add(&[name; 99], vec![name.into(); set.codes.dimensions], 8);
            let first = set.elements.get(0).name.clone();
            assert!(set.remove(&first).is_some());
        }
        assert!(set.len() <= before);
    },
};
