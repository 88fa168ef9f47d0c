//! Draws hit ratio against memory as an SVG: a panel for each trace, a colour for each server, and
//! a kind of line for each policy.

use std::path::Path;

use anyhow::Result;
use plotters::coord::Shift;
use plotters::prelude::*;

use crate::chart::COLOURS;
use crate::hits::{Curves, Point, Policy};
use crate::statistics::NAMES;

const PANEL: (u32, u32) = (560, 420);
const MOST_COLUMNS: usize = 2;

pub fn draw(traces: &[Curves], path: &Path) -> Result<()> {
    draw_panels(traces, path, draw_panel)
}

pub fn draw_panels<T>(
    traces: &[T],
    path: &Path,
    draw_panel: fn(&T, &DrawingArea<SVGBackend, Shift>) -> Result<()>,
) -> Result<()> {
    let columns = traces.len().min(MOST_COLUMNS);
    let rows = traces.len().div_ceil(columns);
    let size = (PANEL.0 * columns as u32, PANEL.1 * rows as u32);
    let canvas = SVGBackend::new(path, size).into_drawing_area();
    canvas.fill(&WHITE)?;
    for (curves, panel) in traces.iter().zip(canvas.split_evenly((rows, columns))) {
        draw_panel(curves, &panel)?;
    }
    Ok(canvas.present()?)
}

fn draw_panel(curves: &Curves, panel: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
    let most_memory = curves
        .points
        .iter()
        .map(Point::megabytes)
        .fold(0.0, f64::max);
    let percents = || curves.points.iter().map(|point| point.hit_percent);
    let lowest = percents().fold(100.0, f64::min);
    let highest = percents().fold(0.0, f64::max);
    let mut chart = ChartBuilder::on(panel)
        .caption(&curves.name, ("sans-serif", 20))
        .margin(16)
        .x_label_area_size(44)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..most_memory * 1.05, lowest - 1.0..highest + 1.0)?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .label_style(("sans-serif", 15))
        .x_desc("maxmemory beyond an empty server's use, MB")
        .y_desc("hits, %")
        .draw()?;

    for (server, colour) in COLOURS.into_iter().enumerate() {
        for policy in Policy::ALL {
            let on_curve = |point: &&Point| (point.server, point.policy) == (server, policy);
            let points = curves.points.iter().filter(on_curve);
            let mut line: Vec<_> = points
                .map(|point| (point.megabytes(), point.hit_percent))
                .collect();
            if line.is_empty() {
                continue;
            }
            line.sort_by(|left, right| left.0.total_cmp(&right.0));
            let (dash, gap, width) = match policy {
                Policy::Lru => (8, 4, 2),
                Policy::Lfu => (2, 3, 2),
                Policy::Adaptive => (PANEL.0, 0, 3),
            };
            let style = colour.stroke_width(width);
            chart.draw_series(line.iter().map(|&at| Circle::new(at, 3, colour.filled())))?;
            let swatch = move |(x, y)| {
                plotters::element::DashedPathElement::new([(x, y), (x + 20, y)], dash, gap, style)
            };
            chart
                .draw_series(DashedLineSeries::new(line, dash, gap, style))?
                .label(format!("{}, {}", NAMES[server], policy.name()))
                .legend(swatch);
        }
    }
    chart
        .configure_series_labels()
        .position(SeriesLabelPosition::LowerRight)
        .label_font(("sans-serif", 14))
        .background_style(WHITE.mix(0.7))
        .draw()?;
    Ok(())
}
