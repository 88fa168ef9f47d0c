//! Sorted sets with whole scores, and geo sets whose members stand on whole degrees.

use std::collections::BTreeMap;

use support::Value;

use super::{Draw, Kind, Model, all_members, array, bulk_or_null, int, parse};

pub const SORTED_SET: Kind = Kind::of::<SortedSet>("zset", sorted_set, |size| {
    vec![format!("ZRANGE @ 0 {size} WITHSCORES")]
});
pub const GEO: Kind = Kind::of::<Places>("geo", geo, |size| {
    vec!["ZCARD @".into(), format!("GEOPOS @ {}", all_members(size))]
});

fn sorted_set(draw: &mut Draw) -> String {
    let scored = |draw: &mut Draw| format!("{} {}", draw.rng.i8(..), draw.member());
    let rank = draw.index();
    let low = i64::from(draw.rng.i8(..));
    match draw.rng.usize(..12) {
        0..4 => format!("ZADD @ {}", draw.several(scored)),
        4 => format!("ZINCRBY @ {}", scored(draw)),
        5 => format!("ZREM @ {}", draw.several(Draw::member)),
        6 => format!("ZREMRANGEBYSCORE @ {low} {}", low + 10),
        7 => "ZPOPMIN @".into(),
        8 => format!("ZRANK @ {}", draw.member()),
        9 => format!("ZRANGE @ {rank} {} WITHSCORES", rank + 5),
        10 => "ZCARD @".into(),
        _ => format!("ZSCORE @ {}", draw.member()),
    }
}

fn geo(draw: &mut Draw) -> String {
    let place = |draw: &mut Draw| format!("{} {}", draw.rng.i8(-5..0), draw.rng.i8(40..45));
    let placed = |draw: &mut Draw| format!("{} {}", place(draw), draw.member());
    match draw.rng.usize(..6) {
        0..3 => format!("GEOADD @ {}", draw.several(placed)),
        3 => format!("ZREM @ {}", draw.several(Draw::member)),
        4 => format!("GEOPOS @ {}", draw.member()),
        _ => format!("GEOSEARCH @ FROMLONLAT {} BYRADIUS 50 km", place(draw)),
    }
}

/// What both kinds answer alike.
fn apply_to_members<T>(members: &mut BTreeMap<String, T>, words: &[&str]) -> Value {
    match *words {
        ["ZCARD"] => int(members.len()),
        ["ZREM", ref names @ ..] => {
            let removed = names.iter().filter_map(|&name| members.remove(name));
            int(removed.count())
        }
        _ => unreachable!("{words:?}"),
    }
}

#[derive(Default)]
struct SortedSet(BTreeMap<String, i64>);

impl SortedSet {
    fn ranked(&self) -> impl Iterator<Item = (i64, &String)> {
        self.0.iter().map(|(member, score)| (*score, member))
    }
}

fn with_score((score, member): (i64, &String)) -> [Value; 2] {
    [Value::bulk(member), Value::bulk(score.to_string())]
}

impl Model for SortedSet {
    fn apply(&mut self, words: &[&str], _: &Value) -> Value {
        match *words {
            ["ZADD", ref pairs @ ..] => {
                let add = |pair: &[&str]| self.0.insert(pair[1].into(), parse(pair[0]));
                int(pairs.chunks(2).map(add).filter(Option::is_none).count())
            }
            ["ZINCRBY", step, member] => {
                let score = self.0.entry(member.into()).or_default();
                *score += parse::<i64>(step);
                Value::bulk(score.to_string())
            }
            ["ZREMRANGEBYSCORE", low, high] => {
                let doomed = parse(low)..=parse(high);
                int(self
                    .0
                    .extract_if(.., |_, score| doomed.contains(&*score))
                    .count())
            }
            ["ZPOPMIN"] => {
                let Some(lowest) = self.ranked().min().map(with_score) else {
                    return array([]);
                };
                self.0.remove(lowest[0].as_str().unwrap());
                array(lowest)
            }
            ["ZRANK", member] => self.0.get_key_value(member).map_or(Value::Null, |own| {
                let own = (*own.1, own.0);
                int(self.ranked().filter(|other| *other < own).count())
            }),
            ["ZRANGE", first, last, "WITHSCORES"] => {
                let mut ranked: Vec<_> = self.ranked().collect();
                ranked.sort_by_key(|(score, _)| *score);
                ranked.truncate(parse::<usize>(last) + 1);
                array(ranked.into_iter().skip(parse(first)).flat_map(with_score))
            }
            ["ZSCORE", member] => bulk_or_null(self.0.get(member)),
            _ => apply_to_members(&mut self.0, words),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}

/// Longitudes and latitudes. Neighbours are at least 80 km apart.
#[derive(Default)]
struct Places(BTreeMap<String, [f64; 2]>);

fn position(degrees: impl IntoIterator<Item = f64>) -> Value {
    let rounded = degrees.into_iter().map(|angle| format!("{angle:.4}"));
    array(rounded.map(Value::bulk))
}

pub fn rounded_position(reply: &Value) -> Value {
    let angle = |item: &Value| parse(item.as_str().unwrap());
    let rounded = |items: &[Value]| position(items.iter().map(angle));
    reply.as_items().map_or(Value::Null, rounded)
}

impl Model for Places {
    fn apply(&mut self, words: &[&str], _: &Value) -> Value {
        match *words {
            ["GEOADD", ref triples @ ..] => {
                let add = |it: &[&str]| self.0.insert(it[2].into(), [it[0], it[1]].map(parse));
                int(triples.chunks(3).map(add).filter(Option::is_none).count())
            }
            ["GEOPOS", ref members @ ..] => {
                let places = members.iter().map(|&member| self.0.get(member).copied());
                array(places.map(|place| place.map_or(Value::Null, position)))
            }
            ["GEOSEARCH", "FROMLONLAT", longitude, latitude, ..] => {
                let centre: [f64; 2] = [longitude, latitude].map(parse);
                let near = self.0.iter().filter(|(_, place)| **place == centre);
                array(near.map(|(member, _)| Value::bulk(member)))
            }
            _ => apply_to_members(&mut self.0, words),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}
