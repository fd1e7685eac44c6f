-- +goose Up

-- From this format on, jobs may belong to several people, and an older croft would run them all as itself.

SELECT 1;
