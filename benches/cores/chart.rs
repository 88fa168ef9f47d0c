//! Draws each workload's simulated rate against the number of cores.

use plotters::prelude::*;

/// A workload's name, and its operations a second at each number of cores.
pub type Curve<'a> = (&'a str, Vec<(usize, f64)>);

pub fn draw(path: &str, curves: &[Curve]) -> anyhow::Result<()> {
    let points = || curves.iter().flat_map(|(_, points)| points);
    let most_cores = points().map(|(cores, _)| *cores).max().unwrap_or(1);
    let top = points().map(|(_, rate)| rate / 1e6).fold(1.0, f64::max);
    let area = SVGBackend::new(path, (900, 640)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = ChartBuilder::on(&area)
        .caption(
            "Simulated, not measured: throughput at pipeline 64",
            ("sans-serif", 20),
        )
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(56)
        .build_cartesian_2d(0.0..most_cores as f64, 0.0..top * 1.05)?;
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0)
        .x_label_formatter(&|cores| format!("{cores:.0}"))
        .y_label_formatter(&|rate| format!("{rate:.0}"))
        .x_desc("Cores")
        .y_desc("Million operations a second")
        .draw()?;
    for (index, (name, points)) in curves.iter().enumerate() {
        let style = Palette99::pick(index).stroke_width(2);
        let line = LineSeries::new(
            points
                .iter()
                .map(|&(cores, rate)| (cores as f64, rate / 1e6)),
            style,
        );
        let series = chart.draw_series(line)?.label(*name);
        series.legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    let mut legend = chart.configure_series_labels();
    legend
        .position(SeriesLabelPosition::UpperLeft)
        .background_style(WHITE)
        .draw()?;
    Ok(area.present()?)
}
