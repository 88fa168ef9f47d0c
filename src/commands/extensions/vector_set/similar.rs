//! VSIM. A search shares the set and lets its shard go if it is long, or if the set is seldom written. It then runs on its
//! connection's thread, a slice at a time, so several cores can search one set.

use futures_lite::future::{block_on, yield_now};

use super::READ;
use super::add::{BAD_VECTOR, number_within, project, read_ef, read_vector, wrong_dimensions};
use super::filter::Filter;
use super::set::{VectorSet, similarity};
use super::shared::SharedSet;
use crate::catalog::Args;
use crate::commands::Command;
use crate::commands::extensions::vectors::{Code, Nearest, Neighbour, NodeId};
use crate::primitives::number::parse_double;
use crate::resp::{Encoder, Error, Outcome, Protocol, Reply};
use crate::store::keyspace::Db;

pub const COMMANDS: &[Command] = &[Command::read("vsim", -4, similar).keys(READ).doc(
    "key <ELE element | FP32 vector | VALUES count value [value ...]> [WITHSCORES] [WITHATTRIBS] [COUNT count] \
     [EPSILON distance] [EF ef] [FILTER expression] [FILTER-EF effort] [TRUTH] [NOTHREAD]",
    "Finds the elements whose vectors are most similar to a given one.",
)];

const DEFAULT_EF: usize = 100;
/// About how many distances one step of a search measures.
const NODES_PER_STEP: usize = 16;
const STEPS_PER_SLICE: usize = 256;
/// A search that reads fewer components than this is quicker than sharing the set.
const LEAST_SHARED_COMPONENTS: usize = 32 * 1024;

struct Request {
    target: Code,
    count: usize,
    ef: usize,
    /// The least similarity.
    threshold: f64,
    filter: Option<Filter>,
    /// How many nodes' links a filtered search may follow.
    effort: Option<usize>,
    is_exact: bool,
    may_slice: bool,
    shows_scores: bool,
    shows_attributes: bool,
}

impl Request {
    fn parse(args: Args, set: &VectorSet) -> Result<Self, Error> {
        let mut words = args.options(2);
        let vector = if args.is(2, "ele") {
            words = args.options(4);
            let node = set.elements.find(args.get(3));
            set.vector(node.ok_or(Error::new("ERR element not found in set"))?)
        } else {
            let vector = read_vector(&mut words).ok_or(BAD_VECTOR)?;
            match &set.projection {
                _ if vector.len() == set.codes.dimensions => vector,
                Some(projection) => project(projection, &vector)?,
                None => return Err(wrong_dimensions(vector.len(), set)),
            }
        };
        let mut request = Self {
            target: set.encode(vector).0,
            count: 10,
            ef: DEFAULT_EF,
            threshold: 0.0,
            filter: None,
            effort: None,
            is_exact: false,
            may_slice: true,
            shows_scores: false,
            shows_attributes: false,
        };
        let invalid = |option| Error::from(format!("ERR invalid {option}"));
        while let Some(option) = words.keyword() {
            match (&*option, words.remaining()) {
                (b"WITHSCORES", _) => request.shows_scores = true,
                (b"WITHATTRIBS", _) => request.shows_attributes = true,
                (b"TRUTH", _) => request.is_exact = true,
                (b"NOTHREAD", _) => request.may_slice = false,
                (b"EF", 1..) => request.ef = read_ef(&mut words)?,
                (b"FILTER", 1..) => request.filter = Some(Filter::parse(words.value()?)?),
                (b"COUNT", 1..) => {
                    let count = number_within(&mut words, 1, usize::MAX);
                    request.count = count.ok_or_else(|| invalid("COUNT"))?;
                }
                (b"FILTER-EF", 1..) => {
                    let effort = number_within(&mut words, 1, usize::MAX);
                    request.effort = Some(effort.ok_or_else(|| invalid("FILTER-EF"))?);
                }
                (b"EPSILON", 1..) => {
                    let epsilon = parse_double(words.value()?).filter(|&it| it > 0.0);
                    request.threshold = 1.0 - epsilon.ok_or_else(|| invalid("EPSILON"))?;
                }
                _ => return Err(Error::new("ERR syntax error in VSIM command")),
            }
        }
        request.ef = request.ef.max(request.count);
        Ok(request)
    }

    /// The most steps that the search may take.
    fn steps(&self) -> usize {
        match self.filter {
            Some(_) => self.effort.unwrap_or(self.count.saturating_mul(100)),
            None => usize::MAX,
        }
    }

    /// About how many distances the search measures.
    fn work(&self, set: &VectorSet) -> usize {
        let steps = match self.filter {
            _ if self.is_exact => usize::MAX,
            Some(_) => self.steps(),
            None => self.ef,
        };
        steps.saturating_mul(NODES_PER_STEP).min(set.len())
    }

    /// With `pauses`, it yields after each slice of work.
    async fn run(&self, set: &VectorSet, pauses: bool) -> Vec<Neighbour> {
        let accepts = |node: NodeId| {
            let passes = |filter: &Filter| {
                (set.elements.get(node).attributes.as_ref()).is_some_and(|it| filter.accepts(it))
            };
            self.filter.as_ref().is_none_or(passes)
        };
        let pause = async || {
            if pauses {
                yield_now().await;
            }
        };
        let mut found = if self.is_exact {
            let (mut nearest, mut distances) = (Nearest::new(self.count), Vec::new());
            let slice = NODES_PER_STEP * STEPS_PER_SLICE;
            for first in (0..set.len()).step_by(slice) {
                let nodes = Vec::from_iter(first as NodeId..set.len().min(first + slice) as NodeId);
                set.codes.distances(&self.target, &nodes, &mut distances);
                for (&distance, &node) in distances.iter().zip(&nodes) {
                    let neighbour = Neighbour::new(distance, node);
                    if nearest.would_keep(neighbour) && accepts(node) {
                        nearest.keep(neighbour);
                    }
                }
                pause().await;
            }
            nearest.take()
        } else {
            let mut search = set.graph.search(&set.codes, &self.target, self.ef);
            // The first step only measures where the search begins.
            let mut left = self.steps().saturating_add(1);
            while left > 0 && !search.advance(left.min(STEPS_PER_SLICE), accepts) {
                left = left.saturating_sub(STEPS_PER_SLICE);
                pause().await;
            }
            search.results()
        };
        found.truncate(self.count);
        found.retain(|it| similarity(it.distance()) >= self.threshold || it.distance().is_nan());
        found
    }

    fn begin_reply(&self, out: &mut Encoder, count: usize) {
        let details = usize::from(self.shows_scores) + usize::from(self.shows_attributes);
        match out.protocol() {
            Protocol::Resp3 if details > 0 => out.map(count),
            _ => out.array(count * (1 + details)),
        }
    }

    fn write(&self, out: &mut Encoder, set: &VectorSet, neighbour: Neighbour) {
        let element = set.elements.get(neighbour.node());
        out.bulk(&element.name);
        if self.shows_scores && self.shows_attributes && out.protocol() == Protocol::Resp3 {
            out.array(2);
        }
        if self.shows_scores {
            out.double(similarity(neighbour.distance()));
        }
        if self.shows_attributes {
            out.bulk_or_null(element.attributes.as_deref());
        }
    }
}

fn similar(db: &mut Db, args: Args, reply: Reply) -> Outcome {
    let (slicing, has_other_shards) = (db.slicing(), db.shard_count() > 1);
    let Some(set) = db.get::<SharedSet>(args.key(1))? else {
        return reply.array(0).done();
    };
    let request = Request::parse(args, set)?;
    let mut out = reply.encoder();
    let work = request.work(set);
    let is_parallel = has_other_shards
        && slicing.is_allowed()
        && work * set.codes.dimensions >= LEAST_SHARED_COMPONENTS
        && set.count_search();
    if request.may_slice && (is_parallel || slicing.applies(work, 0)) {
        let set = set.share();
        return db.reply_in_slices(out, |mut out| async move {
            // What comes before the first pause runs on the shard.
            yield_now().await;
            let found = request.run(&set, true).await;
            request.begin_reply(&mut out.encoder(), found.len());
            let write = |out: &mut Encoder, &it| request.write(out, &set, it);
            out.write_all(found.iter(), found.len(), write).await;
        });
    }
    let found = block_on(request.run(set, false));
    request.begin_reply(&mut out, found.len());
    (found.into_iter()).for_each(|it| request.write(&mut out, set, it));
    out.done()
}
