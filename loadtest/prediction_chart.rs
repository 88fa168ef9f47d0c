//! Draws predictions as an SVG, with a panel for each load. Lines are what the server of the middle size predicted,
//! and dots are what real servers gave.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::chart::COLOURS;
use crate::hit_chart::draw_panels;
use crate::hits::Policy;
use crate::predictions::{Prediction, Predictions, SCALES};

pub fn draw(loads: &[Predictions], path: &Path) -> Result<()> {
    draw_panels(loads, path, draw_panel)
}

/// Each size in MB that has a hit ratio, with the server's own.
fn points(row: &Prediction, ratios: [Option<f64>; SCALES.len()]) -> Vec<(f64, f64)> {
    let all = SCALES.into_iter().zip(ratios).chain([(1.0, Some(row.own))]);
    let mut points: Vec<_> = all
        .filter_map(|(scale, ratio)| Some((scale * row.maxmemory as f64 / 1e6, ratio?)))
        .collect();
    points.sort_by(|left, right| left.0.total_cmp(&right.0));
    points
}

fn draw_panel(load: &Predictions, panel: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
    let rows = load.rows.chunks(Policy::ALL.len());
    let rows = rows.clone().nth(rows.len() / 2).unwrap_or_default();
    let measured = |row: &Prediction| points(row, row.measured.map(Some));
    let all: Vec<_> = rows.iter().flat_map(measured).collect();
    let most_memory = all.iter().map(|point| point.0).fold(0.0, f64::max);
    let lowest = all.iter().map(|point| point.1).fold(100.0, f64::min);
    let highest = all.iter().map(|point| point.1).fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(panel)
        .caption(&load.name, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..most_memory * 1.05, lowest - 2.0..highest + 2.0)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_desc("maxmemory, MB (lines are predicted, dots measured)")
        .y_desc("hits, %")
        .draw()?;
    for (row, colour) in rows.iter().zip(COLOURS) {
        let dots = measured(row).into_iter();
        chart.draw_series(dots.map(|at| Circle::new(at, 4, colour.filled())))?;
        let style = colour.stroke_width(2);
        chart
            .draw_series(LineSeries::new(points(row, row.predicted), style))?
            .label(row.policy.name())
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], style));
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 14))
        .draw()?;
    Ok(())
}
