# Every label is right: B-Pref's "oracle" teacher.
{}
