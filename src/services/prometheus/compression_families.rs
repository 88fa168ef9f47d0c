//! The metrics of compression.

use super::family::Source::{AllShards, Count, Real, Series};
use super::family::{MetricFamily, Scrape, counter, gauge};
use super::samples::Samples;

pub const COMPRESSION: &[MetricFamily] = &[
    gauge("shardine_values", Series(&["state"], values))
        .doc("Values that are `compressed`, that are kept plain because they are `hot`, and the other `plain` ones."),
    gauge("shardine_compressed_bytes", Count(|of| of.stats.compression_summary().stored_bytes))
        .doc("The size of the compressed values."),
    gauge("shardine_compression_saved_bytes", Count(|of| of.stats.compression_summary().saved_bytes()))
        .doc("How much larger the compressed values would be if they were plain."),
    gauge("shardine_compression_ratio", Real(|of| of.stats.compression_summary().ratio()))
        .doc("The plain size of the compressed values divided by their compressed size, or 1 if there are none."),
    gauge("shardine_compression_dictionaries", Count(|of| of.stats.dictionaries.count.get()))
        .doc("Trained dictionaries that are in use."),
    gauge("shardine_compression_dictionary_bytes", Count(|of| of.stats.dictionaries.bytes.get()))
        .doc("Memory held by dictionaries, and by the samples for the next ones."),
    counter("shardine_compressions_total", AllShards(|of| of.compression.compressions.get()))
        .doc("Values that were compressed."),
    counter("shardine_compression_rejections_total", AllShards(|of| of.compression.rejections.get()))
        .doc("Values that were left plain because they would not shrink enough."),
    counter("shardine_decompressions_total", AllShards(|of| of.compression.decompressions.get()))
        .doc("Times that a command needed the contents of a compressed value."),
    counter("shardine_compression_cpu_seconds_total", Series(&["work"], times))
        .doc("Time spent on `compressing` values, on `decompressing` them for commands, and on `training` dictionaries."),
];

fn values(of: &Scrape, samples: &mut Samples) {
    let summary = of.stats.compression_summary();
    samples.add(&["compressed"], summary.compressed_values as f64);
    samples.add(&["hot"], summary.hot_values as f64);
    samples.add(&["plain"], summary.other_values as f64);
}

fn times(of: &Scrape, samples: &mut Samples) {
    let stats = of.stats;
    for (work, nanos) in [
        (
            "compressing",
            stats.of_shards(|it| it.compression.compression_nanos.get()),
        ),
        (
            "decompressing",
            stats.of_shards(|it| it.compression.decompression_nanos.get()),
        ),
        ("training", stats.dictionaries.training_nanos.get()),
    ] {
        samples.add(&[work], nanos as f64 / 1e9);
    }
}
