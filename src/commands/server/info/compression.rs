//! INFO's section on compression.

use super::{Report, ShardReport};
use crate::commands::Context;
use crate::stats::CompressionStats;

pub fn section(report: &mut Report, context: &Context, _: &[ShardReport]) {
    let stats = &context.server.stats;
    let sum = |figure: fn(&CompressionStats) -> u64| stats.of_shards(|it| figure(&it.compression));
    let summary = stats.compression_summary();
    let dictionaries = &stats.dictionaries;
    report.field("compressed_values", summary.compressed_values);
    report.field("compression_hot_values", summary.hot_values);
    report.field("compression_plain_values", summary.other_values);
    report.field(
        "compression_waiting_values",
        sum(|it| it.waiting_values.get()),
    );
    report.field("compressed_bytes", summary.stored_bytes);
    report.bytes("compression_saved_bytes", summary.saved_bytes());
    report.decimal("compression_ratio", summary.ratio());
    report.field("compression_dictionaries", dictionaries.count.get());
    report.field("compression_dictionary_bytes", dictionaries.bytes.get());
    report.field("compression_trainings", dictionaries.trainings.get());
    report.field("total_compressions", sum(|it| it.compressions.get()));
    report.field(
        "total_compression_rejections",
        sum(|it| it.rejections.get()),
    );
    report.field("total_decompressions", sum(|it| it.decompressions.get()));
    for (name, nanos) in [
        ("compression", sum(|it| it.compression_nanos.get())),
        ("decompression", sum(|it| it.decompression_nanos.get())),
        ("compression_training", dictionaries.training_nanos.get()),
    ] {
        report.field(format_args!("{name}_cpu_milliseconds"), nanos / 1_000_000);
    }
}
