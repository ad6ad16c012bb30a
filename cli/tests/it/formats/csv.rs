use insta::assert_snapshot;

use super::{hostile, incomplete, report, sample};

#[test]
fn every_result_has_a_row() {
    assert_snapshot!(report(&sample(), "csv"), @r#"
    exit 1
    --- stdout
    result,severity,policy,rule,cluster,namespace,kind,name,file,line,field,message,violations,action
    pass,high,images,tag,,data,Pod,db,pods.yaml,,,validation rule 'tag' passed.,,
    skip,,teams,team,,data,Pod,db,pods.yaml,,,preconditions not met,,
    fail,high,images,tag,,shop,Pod,web,pods.yaml,18,/spec/containers/1/image/,validation error: Give a tag. rule tag failed at path /spec/containers/1/image/,,Audit
    warn,,teams,team,,shop,Pod,web,pods.yaml,12,/metadata/labels/example.com/team/,validation error: Name a team. rule team failed at path /metadata/labels/example.com/team/,,Audit
    "#);
}

#[test]
fn a_gap_has_a_row() {
    assert_snapshot!(incomplete("csv").stdout, @r#"
    result,severity,policy,rule,cluster,namespace,kind,name,file,line,field,message,violations,action
    pass,high,images,tag,,data,Pod,db,pods.yaml,,,validation rule 'tag' passed.,,
    skip,,teams,team,,data,Pod,db,pods.yaml,,,preconditions not met,,
    incomplete,,,,,,,,,,,cannot read missing.yaml: there is no such file or folder; check the path,,
    "#);
}

#[test]
fn no_cell_is_a_formula() {
    let run = report(&hostile(), "csv");
    let rows: Vec<_> = ::csv::Reader::from_reader(run.stdout.as_bytes())
        .into_records()
        .map(Result::unwrap)
        .collect();
    assert_eq!((rows.len(), run.stdout.lines().count()), (1, 2));
    assert!(rows[0][7].starts_with("'=1+1;'@me \"q\" "), "{run}");
    let mut cells = rows[0].iter().flat_map(|cell| cell.split(';'));
    assert!(
        !cells.any(|cell| cell.trim().starts_with(['=', '+', '-', '@'])),
        "{run}"
    );
}
