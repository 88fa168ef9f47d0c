//! Documents of about 400 bytes, 10 KB and 1 MB, whose members are small objects. `--modules` gives Redis these commands.

use super::Work::{Bounded, Whole};
use super::{Group, Scale, group, row, scale};
use crate::scanner::Expect::{Any, Array, Bulk, Integer, Status};

const SIZES: &[&Scale] = &[
    &scale("small", 4..=4, 32..=32, 200_000),
    &scale("medium", 100..=100, 32..=32, 200_000),
    &scale("large", 10_000..=10_000, 32..=32, 100_000),
];
const FILL: &str = r#"JSON.MERGE <key> $ {"<member>":{"name":"Ada-Lovelace","visits":1815,"price":12.5,"active":true,"tags":["a","b"]}}"#;

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group(FILL, SIZES, Whole, &[
        row(&[("JSON.GET <key> $", Bulk)]).label("whole"),
        row(&[("JSON.GET <key> $[?(@.price>20)].name", Bulk)]).label("filter"),
        row(&[("JSON.GET <key> $..visits", Bulk)]).label("descent"),
    ]),
    group(FILL, SIZES, Bounded, &[
        row(&[("JSON.GET <key> $.<member>.name", Bulk)]),
        row(&[("JSON.MGET <key> <key> $.<member>.name", Array)]),
        row(&[("JSON.TYPE <key> $.<member>.price", Array)]),
        row(&[("JSON.STRLEN <key> $.<member>.name", Array)]),
        row(&[("JSON.ARRLEN <key> $.<member>.tags", Array)]),
        row(&[(r#"JSON.ARRINDEX <key> $.<member>.tags "b""#, Array)]),
        row(&[("JSON.OBJLEN <key> $.<member>", Array)]),
        row(&[("JSON.OBJKEYS <key> $.<member>", Array)]),
        row(&[("JSON.RESP <key> $.<member>", Array)]),
        row(&[("JSON.DEBUG MEMORY <key> $.<member>", Array)]),
        row(&[(r#"JSON.SET <key> $.<member>.name "Grace-Hopper""#, Status)]),
        row(&[("JSON.MSET <key> $.<member>.visits 7 <key> $.<member>.visits 8", Status)]),
        row(&[(r#"JSON.MERGE <key> $.<member> {"visits":9}"#, Status)]),
        row(&[("JSON.NUMINCRBY <key> $.<member>.visits 1", Bulk)]),
        row(&[("JSON.NUMMULTBY <key> $.<member>.price 1", Bulk)]),
        row(&[("JSON.NUMPOWBY <key> $.<member>.price 1", Bulk)]),
        row(&[("JSON.TOGGLE <key> $.<member>.active", Array)]),
        row(&[(r#"JSON.STRAPPEND <key> $.<member>.name """#, Array)]),
        row(&[(r#"JSON.ARRAPPEND <key> $.<member>.tags "c""#, Array), ("JSON.ARRPOP <same-key> $.<same-member>.tags", Any)]),
        row(&[(r#"JSON.ARRINSERT <key> $.<member>.tags 0 "c""#, Array), ("JSON.ARRTRIM <same-key> $.<same-member>.tags 0 1", Array)]),
        row(&[("JSON.SET <key> $.<member>.new 1", Status), ("JSON.DEL <same-key> $.<same-member>.new", Integer)]),
        row(&[("JSON.SET <key> $.<member>.new 1", Status), ("JSON.FORGET <same-key> $.<same-member>.new", Integer)]),
        row(&[("JSON.SET <key> $.<member>.visits 1", Status), ("JSON.CLEAR <same-key> $.<same-member>.visits", Integer)]),
        row(&[(
            concat!(
                r#"JSON.SET new:<key> $ {"id":48213,"name":"Ada-Lovelace","email":"ada@example.org","active":true,"balance":1815.25,"#,
                r#""address":{"street":"12-St-James-Square","city":"London","postcode":"SW1Y-4JH","country":"GB"},"#,
                r#""roles":["admin","editor"],"created":"2026-03-14T09:26:53Z","visits":271,"referrer":null,"#,
                r#""orders":[{"sku":"A-17","quantity":2,"price":19.99},{"sku":"B-4","quantity":1,"price":250.5}]}"#,
            ),
            Status,
        )]).label("record"),
    ]),
];
