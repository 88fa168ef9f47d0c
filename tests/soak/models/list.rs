//! Lists, changed at both ends and in the middle.

use std::collections::VecDeque;

use support::Value;

use super::{Draw, Kind, Model, array, bulk_or_null, int, parse};

pub const LIST: Kind = Kind::of::<List>("list", draw, |_| vec!["LRANGE @ 0 1000000".into()]);

fn draw(draw: &mut Draw) -> String {
    let index = draw.index();
    let element = draw.member();
    match draw.rng.usize(..13) {
        0 | 1 => format!("RPUSH @ {}", draw.several(Draw::member)),
        2 | 3 => format!("LPUSH @ {}", draw.several(|draw| draw.text(150))),
        4 => "LPOP @".into(),
        5 => "RPOP @".into(),
        6 => format!("LINDEX @ {index}"),
        7 => format!("LSET @ {index} {element}"),
        8 => format!("LREM @ 0 {element}"),
        9 => format!("LINSERT @ BEFORE {element} {}", draw.text(60)),
        10 => format!("LTRIM @ 1 {}", draw.size),
        11 => format!("LRANGE @ {index} {}", index + 10),
        _ => "LLEN @".into(),
    }
}

#[derive(Default)]
struct List(VecDeque<String>);

impl List {
    fn range(&self, first: &str, last: &str) -> impl Iterator<Item = &String> + use<'_> {
        let end = parse::<usize>(last) + 1;
        self.0.iter().take(end).skip(parse(first))
    }
}

impl Model for List {
    fn apply(&mut self, words: &[&str], _: &Value) -> Value {
        let list = &mut self.0;
        match *words {
            ["RPUSH", ref elements @ ..] => {
                list.extend(elements.iter().map(|&element| element.into()));
                int(list.len())
            }
            ["LPUSH", ref elements @ ..] => {
                for &element in elements {
                    list.push_front(element.into());
                }
                int(list.len())
            }
            ["LPOP"] => bulk_or_null(list.pop_front()),
            ["RPOP"] => bulk_or_null(list.pop_back()),
            ["LLEN"] => int(list.len()),
            ["LINDEX", index] => bulk_or_null(list.get(parse(index))),
            ["LSET", ..] if list.is_empty() => Value::error("ERR no such key"),
            ["LSET", index, element] => match list.get_mut(parse(index)) {
                Some(place) => {
                    *place = element.into();
                    Value::ok()
                }
                None => Value::error("ERR index out of range"),
            },
            ["LREM", "0", element] => {
                let before = list.len();
                list.retain(|other| other != element);
                int(before - list.len())
            }
            ["LINSERT", ..] if list.is_empty() => int(0),
            ["LINSERT", "BEFORE", pivot, element] => {
                let Some(index) = list.iter().position(|other| other == pivot) else {
                    return int(-1);
                };
                list.insert(index, element.into());
                int(list.len())
            }
            ["LTRIM", first, last] => {
                self.0 = self.range(first, last).cloned().collect();
                Value::ok()
            }
            ["LRANGE", first, last] => array(self.range(first, last).map(Value::bulk)),
            _ => unreachable!("{words:?}"),
        }
    }

    fn exists(&self) -> bool {
        !self.0.is_empty()
    }
}
