//! Places: crowded into a few degrees, and scattered to the edges of the map.

use crate::differential::compare::Compare::{Shape, Unordered};
use crate::differential::template::{Family, Template, compared, exact};

pub const FAMILY: Family = Family {
    name: "geo",
    templates: TEMPLATES,
};

#[rustfmt::skip]
const TEMPLATES: &[Template] = &[
    exact("GEOADD (<key:geo>|places:1|places:2) [NX|XX] [CH] {<longitude> <latitude> <member>}").often(),
    exact("GEOADD (<key:geo>|places:1) {<longitude> <latitude> <0..9999>}300").seldom(),
    exact("GEOADD <key:geo> [{NX|XX|CH}] <float> <float> <member>").seldom(),
    exact("GEOADD edges (180|-180|0|<longitude>) (85.05112878|-85.05112878|0|<latitude>) <member> ;
           (GEOPOS|GEOHASH) edges {<member>} ;
           GEORADIUS edges (180|-180|0) (85.05112878|-85|0) <0..3000> KM WITHDIST").seldom(),
    exact("(GEOPOS|GEOHASH) <key:geo> [{<member>}]"),
    exact("GEODIST <key:geo> <member> <member> [M|KM|FT|MI]"),

    // The order of equal distances is unspecified, and the sorted sets of other families are full of
    // them, so searches that may sort have keys of their own.
    exact("DEL (places:1|places:2)").rarely(),
    exact("GEOSEARCH (places:1|places:2) (FROMMEMBER <member>|FROMLONLAT <longitude> <latitude>)
           (BYRADIUS <distance>|BYBOX <distance> <distance>) (M|KM|KM|FT|MI) [ASC|DESC]
           [COUNT <index> [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]").often(),
    exact("((GEORADIUS|GEORADIUS_RO) (places:1|places:2) <longitude> <latitude>
           |(GEORADIUSBYMEMBER|GEORADIUSBYMEMBER_RO) (places:1|places:2) <member>) <distance> (M|KM|KM|FT|MI)
           [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT <index> [ANY]] [ASC|DESC]").often(),
    exact("(GEORADIUSBYMEMBER <key:geo> <member>|GEORADIUS_RO <key:geo> 13 38) <distance> KM").intact(),
    exact("GEOSEARCHSTORE nearby:1 <key:geo> FROMMEMBER <member> BYRADIUS <distance> KM").seldom(),
    compared(Unordered, "GEOSEARCH <key:geo> {FROMMEMBER a|FROMLONLAT 13 38|BYRADIUS <float> KM
                         |BYBOX <float> <float> KM|ANY|STOREDIST|STORE a}"),

    // Distances stored as scores would all name one corner of the map, and tie in later searches.
    exact("GEOSEARCHSTORE (nearby:1|nearby:2) (places:1|places:2) FROMLONLAT <longitude> <latitude>
           (BYRADIUS <distance>|BYBOX <distance> <distance>) KM [DESC] [COUNT <index> [ANY]]
           [STOREDIST] ; ZRANGE nearby:1 0 -1 WITHSCORES"),
    exact("(GEORADIUS (places:1|places:2) <longitude> <latitude>|GEORADIUSBYMEMBER (places:1|places:2) <member>)
           <distance> MI {(STORE|STOREDIST) (nearby:1|nearby:2|store)|COUNT <1..9>}"),
    exact("(GEORADIUS|GEORADIUS_RO) <key:geo> 13 38 <distance> KM STORE <key:geo> [WITHDIST]").seldom(),
    compared(Shape, "GEOPOS (nearby:1|nearby:2) {<member>}").seldom(),
];
