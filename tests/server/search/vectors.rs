//! KNN and range queries, against distances that are worked out here.

use fastrand::Rng;
use support::{Client, Value};

use super::{blob, keys_of, run_all};
use crate::server::spread_server;

const DIMENSIONS: usize = 64;

fn ask(client: &mut Client, query: &str, vector: &[u8], options: &str) -> Value {
    let options = format!("{options} TIMEOUT 0 DIALECT 2 PARAMS 2 v");
    let words = ["FT.SEARCH", "i", query]
        .into_iter()
        .chain(options.split(' '));
    client.call(&Vec::from_iter(words.map(str::as_bytes).chain([vector])))
}

fn distance(metric: &str, a: &[f32], b: &[f32]) -> f64 {
    let sum = |a: &[f32], b: &[f32], term: fn(f64, f64) -> f64| {
        a.iter()
            .zip(b)
            .map(|(&a, &b)| term(a.into(), b.into()))
            .sum::<f64>()
    };
    let dot = |a, b| sum(a, b, |a, b| a * b);
    match metric {
        "L2" => sum(a, b, |a, b| (a - b).powi(2)),
        "IP" => 1.0 - dot(a, b),
        _ => 1.0 - dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
    }
}

#[test]
fn flat_is_exact_and_hnsw_nearly_so_even_for_tight_clusters() {
    for (algorithm, metric, spread, least_hits) in [
        ("FLAT", "IP", 1.0, 200),
        ("FLAT", "COSINE", 1.0, 200),
        ("HNSW", "COSINE", 1.0, 190),
        ("HNSW", "L2", 0.002, 190),
    ] {
        let server = spread_server(2);
        let (client, rng) = (&mut server.client(), &mut Rng::with_seed(1));
        let mut point = || {
            let mut centre = Rng::with_seed(rng.u64(..10));
            let along: [f32; 4] = std::array::from_fn(|_| spread * rng.f32());
            Vec::from_iter((0..DIMENSIONS).map(|at| centre.f32() - 0.5 + along[at % 4]))
        };
        let points = Vec::from_iter((0..2400).map(|_| point()));
        let settings = if algorithm == "HNSW" {
            "10 M 8 EF_CONSTRUCTION 20"
        } else {
            "6"
        };
        let field = format!(
            "{algorithm} {settings} TYPE FLOAT32 DIM {DIMENSIONS} DISTANCE_METRIC {metric}"
        );
        run_all(
            client,
            &[&format!("FT.CREATE i SCHEMA n NUMERIC v VECTOR {field}")],
        );
        let write = |(at, point): (usize, &Vec<f32>)| {
            let key = Vec::from(at.to_string());
            [
                b"HSET".into(),
                key.clone(),
                b"n".into(),
                key,
                b"v".into(),
                blob(point),
            ]
        };
        (points.iter().enumerate()).for_each(|it| _ = client.call(&write(it)));
        (2200..2400).for_each(|at| _ = client.run(&format!("DEL {at}")));
        let (mut hits, mut in_range) = (0, 0);
        for round in 0..20 {
            let (target, kept) = (point(), if round % 2 == 0 { 2200 } else { 2000 });
            let mut nearest = Vec::from_iter(
                (0..kept).map(|at| (distance(metric, &target, &points[at]), at.to_string())),
            );
            nearest.sort_by(|a, b| a.0.total_cmp(&b.0));
            let mut count = |query: String| {
                let keys = keys_of(&ask(client, &query, &blob(&target), "NOCONTENT LIMIT 0 99"));
                assert!(keys.len() <= 10, "{query}");
                nearest[..10]
                    .iter()
                    .filter(|it| keys.contains(&it.1))
                    .count()
            };
            let effort = if algorithm.starts_with("HNSW") {
                "EF_RUNTIME 20"
            } else {
                ""
            };
            hits += count(format!("@n:[0 ({kept}]=>[KNN 10 @v $v {effort}]"));
            in_range += match (nearest[9].0 + nearest[10].0) / 2.0 {
                radius @ 0.0.. => count(format!("@v:[VECTOR_RANGE {radius} $v] @n:[0 ({kept}]")),
                _ => 10,
            };
        }
        assert!(
            hits >= least_hits && in_range >= least_hits,
            "{algorithm} {metric}: {hits}, {in_range}"
        );
    }
}

#[test]
fn each_number_type_is_read_from_its_bytes() {
    let server = spread_server(2);
    let client = &mut server.client();
    // Each is the vector (3, 4).
    for (kind, bytes) in [
        ("FLOAT64", [3f64, 4.0].map(f64::to_le_bytes).concat()),
        ("FLOAT16", vec![0, 0x42, 0, 0x44]),
        ("BFLOAT16", vec![0x40, 0x40, 0x80, 0x40]),
        ("INT8", vec![3, 4]),
        ("UINT8", vec![3, 4]),
    ] {
        run_all(
            client,
            &[
                "FLUSHALL",
                &format!("FT.CREATE i SCHEMA v VECTOR FLAT 6 TYPE {kind} DIM 2 DISTANCE_METRIC L2"),
            ],
        );
        client.call(&[b"HSET", &b"a"[..], b"v", &bytes]);
        let reply = ask(
            client,
            "*=>[KNN 1 @v $v AS d]",
            &vec![0; bytes.len()],
            "RETURN 1 d",
        );
        assert_eq!(
            reply.as_items().unwrap()[2],
            Value::bulks(&["d", "25"]),
            "{kind}"
        );
    }
}

#[test]
fn a_document_with_several_vectors_is_as_near_as_its_nearest() {
    let server = spread_server(2);
    let client = &mut server.client();
    run_all(
        client,
        &[
            "FT.CREATE i ON JSON SCHEMA $.all[*] AS v VECTOR HNSW 6 TYPE FLOAT32 DIM 2 DISTANCE_METRIC L2",
            r#"JSON.SET a $ {"all":[[9,9],[1,0],[0,1]]}"#,
            r#"JSON.SET b $ {"all":[[2,2]]}"#,
            r#"JSON.SET c $ {"all":[[3,3]]}"#,
        ],
    );
    let nearest = |client: &mut _| keys_of(&ask(client, "*=>[KNN 2 @v $v]", &[0; 8], "NOCONTENT"));
    assert_eq!(nearest(client), ["a", "b"]);
    run_all(client, &["JSON.ARRTRIM a $.all 0 0"]);
    assert_eq!(nearest(client), ["b", "c"]);
}
