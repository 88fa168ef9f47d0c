//! Draws the timings as an SVG: for each case, a bar per server, scaled so that the better peer is 1.

use std::path::Path;

use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use crate::report::Timing;
use crate::statistics::{NAMES, Trio};

pub const COLOURS: Trio<RGBColor> = [
    RGBColor(0, 114, 178),
    RGBColor(213, 94, 0),
    RGBColor(150, 150, 150),
];
const WIDTH: u32 = 860;
const CASE_HEIGHT: u32 = 48;
const FRAME_HEIGHT: u32 = 130;
/// As a share of a case's height.
const BAR_HEIGHT: f64 = 0.26;

pub fn draw(timings: &[Timing], path: &Path) -> Result<()> {
    let height = FRAME_HEIGHT + CASE_HEIGHT * timings.len() as u32;
    let canvas = SVGBackend::new(path, (WIDTH, height)).into_drawing_area();
    canvas.fill(&WHITE)?;

    let longest = timings.iter().flat_map(bars).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(&canvas)
        .caption("Throughput beside Redis and Valkey", ("sans-serif", 22))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(170)
        .build_cartesian_2d(0.0..longest * 1.45, -(timings.len() as f64)..0.0)?;
    chart
        .configure_mesh()
        .disable_y_mesh()
        .disable_y_axis()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_label_formatter(&|ratio| format!("{ratio:.1}×"))
        .x_desc("operations per second, relative to the better peer")
        .draw()?;

    for (server, colour) in COLOURS.into_iter().enumerate() {
        let rectangles = timings.iter().enumerate().map(|(row, timing)| {
            let middle = bar_middle(row, server);
            let top_left = (0.0, middle + BAR_HEIGHT / 2.0);
            let bottom_right = (bars(timing)[server], middle - BAR_HEIGHT / 2.0);
            Rectangle::new([top_left, bottom_right], colour.filled())
        });
        let swatch = move |(x, y)| Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour.filled());
        chart
            .draw_series(rectangles)?
            .label(NAMES[server])
            .legend(swatch);
    }

    let text = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
    for (row, timing) in timings.iter().enumerate() {
        let (x, y) = chart.backend_coord(&(0.0, bar_middle(row, 1)));
        canvas.draw_text(&timing.name, &text(HPos::Right), (x - 8, y))?;

        let ratio = timing.summary.rate_ratio.median;
        let millions = timing.summary.medians[0].ops_per_second / 1e6;
        let label = format!("{ratio:.2}×, {millions:.2}M/s");
        let (x, y) = chart.backend_coord(&(ratio, bar_middle(row, 0)));
        canvas.draw_text(&label, &text(HPos::Left), (x + 6, y))?;
    }

    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 15))
        .background_style(WHITE)
        .draw()?;
    Ok(canvas.present()?)
}

/// shardine's bar is the ratio that the table quotes.
fn bars(timing: &Timing) -> Trio<f64> {
    let [_, redis, valkey] = timing.summary.medians.map(|sample| sample.ops_per_second);
    let better = redis.max(valkey);
    [
        timing.summary.rate_ratio.median,
        redis / better,
        valkey / better,
    ]
}

/// Rows run down from zero, one unit each.
fn bar_middle(row: usize, server: usize) -> f64 {
    -(row as f64) - 0.5 + (1.0 - server as f64) * BAR_HEIGHT
}
