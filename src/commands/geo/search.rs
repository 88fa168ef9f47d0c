//! Finding the places within an area. A missing key has none.

use super::query::GeoAccess::{MayStore, ReadOnly};
use super::query::{Details, DistanceOrder, GeoVariant, Query};
use super::{READ, write_distance, write_point};
use crate::catalog::{Args, Begin, KeySpec, KeyUse};
use crate::commands::Command;
use crate::commands::records::{is_read_alike, log_command, log_corrections};
use crate::resp::{Outcome, Reply};
use crate::store::keyspace::{Db, Event, Object};
use crate::store::types::Limits;
use crate::store::types::geo::{Area, Point, rounding_margin};
use crate::store::types::sorted_set::SortedSet;

const RADIUS: GeoVariant = GeoVariant::Radius(MayStore);
const BY_MEMBER: GeoVariant = GeoVariant::RadiusByMember(MayStore);

pub const COMMANDS: &[Command] = &[
    Command::read("geosearch", -7, |db, args, reply| {
        search(db, args, reply, GeoVariant::Search)
    })
    .keys(READ)
    .doc(
        "key [FROMMEMBER member | FROMLONLAT longitude latitude] \
             <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI> \
             | BYPOLYGON num-vertices longitude latitude [longitude latitude ...]> \
             [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
        "Returns the places within a circle or a box around a centre, or within a polygon.",
    ),
    Command::write("geosearchstore", -8, |db, args, reply| {
        search(db, args, reply, GeoVariant::SearchStore)
    })
    .denyoom()
    .keys(&[
        KeySpec::at(1, KeyUse::OW_UPDATE),
        KeySpec::at(2, KeyUse::RO_ACCESS),
    ])
    .doc(
        "destination source [FROMMEMBER member | FROMLONLAT longitude latitude] \
             <BYRADIUS radius <M | KM | FT | MI> | BYBOX width height <M | KM | FT | MI> \
             | BYPOLYGON num-vertices longitude latitude [longitude latitude ...]> \
             [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
        "Stores the places that GEOSEARCH would return.",
    ),
    Command::write("georadius", -6, |db, args, reply| {
        search(db, args, reply, RADIUS)
    })
    .denyoom()
    .keys(&storing_keys(RADIUS))
    .key_finder(|args, found| RADIUS.find_keys(args, found))
    .doc(
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Returns or stores the places near a point. GEOSEARCH is the newer form.",
    ),
    Command::read("georadius_ro", -6, |db, args, reply| {
        search(db, args, reply, GeoVariant::Radius(ReadOnly))
    })
    .keys(READ)
    .doc(
        "key longitude latitude radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]",
        "GEORADIUS without the options that store.",
    ),
    Command::write("georadiusbymember", -5, |db, args, reply| {
        search(db, args, reply, BY_MEMBER)
    })
    .denyoom()
    .keys(&storing_keys(BY_MEMBER))
    .key_finder(|args, found| BY_MEMBER.find_keys(args, found))
    .doc(
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC] [STORE key | STOREDIST key]",
        "Returns or stores the places near another. GEOSEARCH is the newer form.",
    ),
    Command::read("georadiusbymember_ro", -5, |db, args, reply| {
        search(db, args, reply, GeoVariant::RadiusByMember(ReadOnly))
    })
    .keys(READ)
    .doc(
        "key member radius <M | KM | FT | MI> [WITHCOORD] [WITHDIST] [WITHHASH] \
             [COUNT count [ANY]] [ASC | DESC]",
        "GEORADIUSBYMEMBER without the options that store.",
    ),
];

const fn storing_keys(form: GeoVariant) -> [KeySpec; 3] {
    const fn after(keyword: &'static str, from: usize) -> KeySpec {
        KeySpec {
            begin: Begin::Keyword { keyword, from },
            ..KeySpec::at(0, KeyUse::OW_UPDATE)
        }
    }
    let from = form.first_option();
    [READ[0], after("store", from), after("storedist", from)]
}

struct Place<'a> {
    name: &'a [u8],
    score: f64,
    /// In metres.
    distance: f64,
    /// How many places were found before this one, which breaks ties.
    serial: usize,
}

fn search(db: &mut Db, args: Args, reply: Reply, form: GeoVariant) -> Outcome {
    let limits = db.limits();
    let is_logging = db.is_logging();
    let set = db.get::<SortedSet>(args.key(form.source()))?;
    let query = Query::parse(&args, form, set)?;
    let places = find(&query, set);
    let Some(destination) = query.destination else {
        return reply_with_places(reply, &query, &places);
    };
    let doubtful = set
        .filter(|_| is_logging && args.from(1).all(is_read_alike))
        .and_then(|set| doubtful_members(&query, set, &places));
    let count = places.len();
    let result = Object::SortedSet(collect(&query, places, limits));
    let event = Event::sorted_set(match form {
        GeoVariant::SearchStore => "geosearchstore",
        _ => "georadiusstore",
    });
    let key = args.key(destination);
    let Some(doubtful) = doubtful else {
        db.destination(key, event, &result)?.store_result(result);
        return reply.count(count);
    };
    db.destination(key, event, &result)?.put(result, None);
    log_command(db, args);
    log_corrections(db, key, &doubtful);
    reply.count(count)
}

/// The members on which another server that runs the command may disagree, because it rounds distances
/// or breaks their ties in another way. It gives `None` if that may be any member, and for a polygon,
/// which Redis cannot search.
fn doubtful_members(query: &Query, set: &SortedSet, places: &[Place]) -> Option<Vec<Vec<u8>>> {
    // The last bit of a distance depends on the machine's maths library.
    let last = places.last().filter(|_| !query.stores_distances)?;
    let area = Area::new(query.centre, query.shape?);
    let mut doubtful = area.members_on_edge(set);
    if query
        .count
        .is_some_and(|count| places.len() + doubtful.len() >= count)
    {
        // One more member on the edge would push out some other member.
        if !doubtful.is_empty() {
            return None;
        }
        if !query.takes_any {
            area.search(set, |name, _, distance| {
                let is_tied = (distance - last.distance).abs() <= rounding_margin(last.distance);
                doubtful.extend(is_tied.then_some(name));
                true
            });
            // A last member that ties only with itself is certain.
            if doubtful.len() == 1 {
                doubtful.clear();
            }
        }
    }
    (doubtful.len() < places.len()).then(|| doubtful.into_iter().map(<[u8]>::to_vec).collect())
}

fn find<'a>(query: &Query, set: Option<&'a SortedSet>) -> Vec<Place<'a>> {
    let Some(set) = set else {
        return Vec::new();
    };
    let count = query.count.unwrap_or(usize::MAX);
    let mut places = Vec::with_capacity(32);
    let keep = |name, score, distance| {
        places.push(Place {
            name,
            score,
            distance,
            serial: places.len(),
        });
        !query.takes_any || places.len() < count
    };
    if let Some(polygon) = &query.polygon {
        polygon.search(set, keep);
    } else if let Some(shape) = query.shape {
        Area::new(query.centre, shape).search(set, keep);
    }
    if let Some(order) = query.order {
        // Distances are not negative, so their bits are in their order.
        let flip = if order == DistanceOrder::FarthestFirst {
            u64::MAX
        } else {
            0
        };
        let key = |place: &Place| (place.distance.to_bits() ^ flip, place.serial);
        if count < places.len() {
            places.select_nth_unstable_by_key(count, key);
            places.truncate(count);
        }
        places.sort_unstable_by_key(key);
    }
    places
}

fn reply_with_places(reply: Reply, query: &Query, places: &[Place]) -> Outcome {
    let details = query.details;
    let mut out = reply.array(places.len());
    for place in places {
        if !details.is_empty() {
            out.array(1 + details.bits().count_ones() as usize);
        }
        out.bulk(place.name);
        if details.contains(Details::DISTANCE) {
            write_distance(&mut out, place.distance / query.unit);
        }
        if details.contains(Details::HASH) {
            out.int(place.score as i64);
        }
        if details.contains(Details::POINT) {
            write_point(&mut out, Point::from_score(place.score));
        }
    }
    out.done()
}

fn collect(query: &Query, mut places: Vec<Place>, limits: &Limits) -> SortedSet {
    if query.stores_distances {
        places
            .iter_mut()
            .for_each(|place| place.score = place.distance / query.unit);
    }
    // Adding 0 turns -0 into 0, which it ties with.
    places.sort_unstable_by(|a, b| {
        (a.score + 0.0)
            .total_cmp(&(b.score + 0.0))
            .then_with(|| a.name.cmp(b.name))
    });
    let sorted: Vec<_> = places
        .iter()
        .map(|place| (place.name, place.score))
        .collect();
    SortedSet::from_sorted(&sorted, limits)
}
