//! A table's ratios as a bar chart in SVG.

use std::fmt::Write;

use crate::harness::Measured;

const SERIES: [(&str, &str); 3] =
    [("may", "#9aa0a6"), ("fibrant", "#1a73e8"), ("fibrant, async", "#e8710a")];

// In pixels.
const WIDTH: f64 = 720.0;
const LEFT: f64 = 110.0;
const TOP: f64 = 56.0;
const BAR: f64 = 12.0;
const ROW: f64 = 4.0 * BAR;

pub fn draw(title: &str, rows: &[Measured]) -> String {
    let ratios = |row: &Measured| {
        [row.may, Some(row.closure), Some(row.future)].map(|time| Some(row.tokio / time?))
    };
    let largest = rows.iter().flat_map(ratios).flatten().fold(1.0, f64::max);
    let (unit, height) = ((WIDTH - LEFT - 50.0) / largest, TOP + ROW * rows.len() as f64 + BAR);
    let mut shapes = String::new();
    let mut bar = |(x, y): (f64, f64), length: f64, colour: &str, label: &str| {
        let rectangle = format!(
            r#"<rect x="{x}" y="{y}" width="{length:.1}" height="{}" fill="{colour}"/>"#,
            BAR - 1.0
        );
        writeln!(
            shapes,
            r#"{rectangle}<text x="{:.1}" y="{}">{label}</text>"#,
            x + length + 4.0,
            y + 10.0
        )
        .unwrap();
    };
    bar((0.0, 6.0), 0.0, "none", title);
    for (index, (name, colour)) in (0..).zip(SERIES) {
        bar((LEFT + 110.0 * f64::from(index), 30.0), BAR, colour, name);
    }
    for (index, row) in (0..).zip(rows) {
        let top = TOP + ROW * f64::from(index);
        bar((0.0, top + BAR), 0.0, "none", row.name);
        for (series, (ratio, (_, colour))) in (0..).zip(ratios(row).into_iter().zip(SERIES)) {
            let y = top + BAR * f64::from(series);
            ratio.inspect(|ratio| bar((LEFT, y), ratio * unit, colour, &format!("{ratio:.1}")));
        }
    }
    let tokio = LEFT + unit;
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
{shapes}<path d="M{tokio:.1} {}V{}" stroke="black" stroke-dasharray="3"/>
</svg>
"#,
        TOP - 6.0,
        height - BAR,
    )
}
