-- MySQL runs this as it starts. Maxwell's binlog client knows only the older way to log in.
SET sql_log_bin = 0;
ALTER USER root@localhost IDENTIFIED WITH mysql_native_password BY '';
