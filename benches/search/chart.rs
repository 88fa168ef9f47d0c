//! Draws queries a second against recall.

use plotters::prelude::*;

/// A name, and the recall and the rate at each effort.
pub type Curve = (String, Vec<(f64, f64)>);

pub fn draw(path: &str, curves: &[Curve]) -> anyhow::Result<()> {
    let points = || curves.iter().flat_map(|(_, points)| points);
    let least_recall = points().map(|it| it.0).fold(0.9, f64::min);
    let top = points().map(|it| it.1).fold(1.0, f64::max);
    let area = SVGBackend::new(path, (900, 560)).into_drawing_area();
    area.fill(&WHITE)?;
    let mut chart = (ChartBuilder::on(&area)
        .margin(16)
        .x_label_area_size(40)
        .y_label_area_size(64))
    .build_cartesian_2d(least_recall..1.0, 0.0..top * 1.05)?;
    (chart.configure_mesh().max_light_lines(0))
        .y_label_formatter(&|rate| format!("{rate:.0}"))
        .x_desc("Recall of the nearest ten")
        .y_desc("Queries a second")
        .draw()?;
    for (index, (name, points)) in curves.iter().enumerate() {
        let style = Palette99::pick(index).stroke_width(2);
        let series = chart.draw_series(LineSeries::new(points.iter().copied(), style))?;
        series
            .label(name)
            .legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    (chart
        .configure_series_labels()
        .position(SeriesLabelPosition::UpperRight))
    .background_style(WHITE)
    .draw()?;
    Ok(area.present()?)
}
