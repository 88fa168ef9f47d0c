//! Indexed writes, and queries by tag, number and text.

use anyhow::Result;
use fastrand::Rng;

use crate::rig::{self, Command, Contenders, check, command};

const QUERIES: usize = 2048;
const CATEGORIES: usize = 100;
const OWNERS: usize = 10_000;
const PRICES: usize = 100_000;
const CREATE: &str = "FT.CREATE i SCHEMA body TEXT category TAG owner TAG price NUMERIC SORTABLE";

fn writes(texts: &[&str], rng: &mut Rng) -> Vec<Command> {
    let write = |(number, text): (usize, &&str)| {
        let (category, owner, price) = (
            rng.usize(..CATEGORIES),
            rng.usize(..OWNERS),
            rng.usize(..PRICES),
        );
        command(
            &format!("HSET d:{number} body ? category c{category} owner o{owner} price {price}"),
            &[text.as_bytes()],
        )
    };
    texts.iter().enumerate().map(write).collect()
}

/// Two words that stand together in some text, so common words are asked for as often as they occur.
fn pair_of_words<'a>(texts: &[&'a str], rng: &mut Rng) -> (&'a str, &'a str) {
    let is_word = |it: &str| it.len() > 5 && it.bytes().all(|it| it.is_ascii_lowercase());
    loop {
        let words = Vec::from_iter(texts[rng.usize(..texts.len())].split(' '));
        let at = rng.usize(..words.len());
        if let [first, second, ..] = words[at..]
            && is_word(first)
            && is_word(second)
        {
            return (first, second);
        }
    }
}

/// One query of each kind, with its name.
fn queries(texts: &[&str], rng: &mut Rng) -> Vec<(&'static str, Command)> {
    let category = format!("@category:{{c{}}}", rng.usize(..CATEGORIES));
    let low = rng.usize(..PRICES * 9 / 10);
    let range = |width| format!("@price:[{low} {}]", low + width);
    let (first, second) = pair_of_words(texts, rng);
    let search = |query: &str, rest| {
        command(
            &format!("FT.SEARCH i ? {rest} DIALECT 2"),
            &[query.as_bytes()],
        )
    };
    let grouping = "FT.AGGREGATE i ? GROUPBY 0 REDUCE AVG 1 @price AS mean DIALECT 2";
    vec![
        (
            "A tag of 10 keys",
            search(&format!("@owner:{{o{}}}", rng.usize(..OWNERS)), ""),
        ),
        ("A tag of 1,000 keys", search(&category, "")),
        ("That tag, sorted", search(&category, "SORTBY price")),
        (
            "That tag, averaged",
            command(grouping, &[category.as_bytes()]),
        ),
        ("A range of 100 keys", search(&range(PRICES / 1000), "")),
        ("A range of 10,000 keys", search(&range(PRICES / 10), "")),
        (
            "A tag and a range",
            search(&format!("{category} {}", range(PRICES / 10)), ""),
        ),
        ("A word", search(first, "")),
        ("Two words", search(&format!("{first} {second}"), "")),
        ("Either word", search(&format!("{first}|{second}"), "")),
        ("A phrase", search(&format!("\"{first} {second}\""), "")),
        ("A prefix", search(&format!("{}*", &first[..4]), "")),
        ("A fuzzy word", search(&format!("%{first}%"), "")),
    ]
}

pub fn measure(contenders: &Contenders, texts: &[&str]) -> Result<()> {
    let rng = &mut Rng::with_seed(1);
    let (adds, changes) = (
        writes(texts, rng),
        writes(&Vec::from_iter(texts.iter().rev().copied()), rng),
    );
    let queries = Vec::from_iter((0..QUERIES).map(|_| queries(texts, rng)));
    let mut names = vec!["New keys", "Changed keys"];
    names.extend(queries[0].iter().map(|it| it.0));
    let (mut columns, mut memory) = (Vec::new(), Vec::new());
    for contender in &contenders.0 {
        let server = contender.start()?;
        check(server.client().run(CREATE));
        let mut rates = vec![rig::rate_of_writes(&server, &adds)];
        memory.push(format!("{:.0}", rig::resident_megabytes(&server)));
        // The queries come first, so that they do not meet what a server has yet to tidy.
        let of_kind = |kind: usize| Vec::from_iter(queries.iter().map(|it| it[kind].1.clone()));
        rates.extend(
            (0..queries[0].len()).map(|kind| rig::rate_of_queries(&server, &of_kind(kind))),
        );
        rates.insert(1, rig::rate_of_writes(&server, &changes));
        columns.push(rates);
    }
    println!(
        "| A second | {} |",
        Vec::from_iter(contenders.0.iter().map(|it| it.name)).join(" | ")
    );
    println!("|---|{}", "--:|".repeat(columns.len()));
    for (row, name) in names.iter().enumerate() {
        println!(
            "| {name} | {} |",
            Vec::from_iter(columns.iter().map(|it| format!("{:.0}", it[row]))).join(" | ")
        );
    }
    let mean = |rates: &Vec<f64>| {
        format!(
            "{:.0}",
            (rates.iter().map(|it| it.ln()).sum::<f64>() / rates.len() as f64).exp()
        )
    };
    println!(
        "| Geometric mean | {} |",
        Vec::from_iter(columns.iter().map(mean)).join(" | ")
    );
    println!("| Megabytes | {} |\n", memory.join(" | "));
    Ok(())
}
