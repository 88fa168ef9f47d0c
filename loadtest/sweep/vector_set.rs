//! Vector sets of short vectors. `cargo bench --bench search` has searches of real embeddings.

use super::Work::{Bounded, Whole};
use super::{Group, Scale, group, row, scale};
use crate::scanner::Expect::{Array, Bulk, Integer, Positive};

const SIZES: &[&Scale] = &[&scale("medium", 200..=1000, 8..=8, 10_000)];
const FILL: &str = r#"VADD <key> VALUES 3 <score> -9000000 5 <same-member> SETATTR {"year":1815}"#;

#[rustfmt::skip]
pub const GROUPS: &[Group] = &[
    group(FILL, SIZES, Bounded, &[
        row(&[("VCARD <key>", Positive)]),
        row(&[("VDIM <key>", Positive)]),
        row(&[("VINFO <key>", Array)]),
        row(&[("VISMEMBER <key> <member>", Positive)]),
        row(&[("VEMB <key> <member>", Array)]),
        row(&[("VLINKS <key> <member>", Array)]),
        row(&[("VGETATTR <key> <member>", Bulk)]),
        row(&[(r#"VSETATTR <key> <member> {"year":1852}"#, Positive)]),
        row(&[("VRANDMEMBER <key>", Bulk)]),
        row(&[("VRANGE <key> [<member> + 10", Array)]),
    ]),
    group(FILL, SIZES, Whole, &[
        row(&[("VSIM <key> ELE <member> FILTER .year>1800", Array)]),
        row(&[("VADD <key> VALUES 3 <score> -9000000 7 new", Integer), ("VREM <same-key> new", Integer)]),
    ]),
];
