//! Reads rows and lines from a folder, and writes rows.

use serde::{Deserialize, Serialize};
use windrow::io::{RowReader, RowWriter, TableFormat, lines, rows, write_rows};

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Visit {
    town: String,
    nights: Option<u32>,
}

#[test]
fn rows_go_out_and_come_back() {
    let folder = tempfile::tempdir().unwrap();
    let [parts, whole, bare] = ["parts", "whole.tsv", "bare"].map(|it| folder.path().join(it));
    let paths = [whole.clone(), bare.clone()];
    let counts = crate::job(2, move |pe| {
        let own =
            [Visit { town: format!("={}", pe.rank()), nights: Some(2).filter(|_| pe.rank() == 0) }];
        let writer = RowWriter::new().format(TableFormat::Csv).verbatim();
        writer.clone().parts().create(pe.world(), &parts)?.write(&own)?;
        let read = rows::<Visit>(pe.world(), &[&parts])?.collect::<windrow::Result<Vec<_>>>()?;
        write_rows(pe.world(), &whole, read)?;
        let file = writer.without_header().create(pe.world(), &bare)?.headings(["town", "nights"]);
        file.write_by_key([(1 - pe.rank() as u64, ("Oslo", pe.rank()))])?;
        let reader = RowReader::new().separator(b',').headings(["town", "nights"]).unquoted();
        let visits = reader.read::<Visit>(pe.world(), &[&bare])?.flatten().count();
        let numbers = lines(pe.world(), &[&whole])?.flatten().map(|line| line.number());
        Ok((pe.world().sum(visits)?, pe.world().sum(numbers.sum::<u64>())?))
    });
    assert_eq!(counts, [(2, 6); 2]);
    let texts = paths.map(|path| std::fs::read_to_string(path).unwrap());
    assert_eq!(texts, ["town\tnights\n'=0\t2\n'=1\t\n", "Oslo,1\nOslo,0\n"]);
}
