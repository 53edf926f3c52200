package main

import (
	"context"
	"encoding/json"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"

	"github.com/payonce/payonce"
)

// timing holds every wait of the service.
type timing struct {
	retry       payonce.RetryPolicy
	poll        payonce.PollPolicy
	finrockRead time.Duration // for a run that only reads a Pending transaction
	snooze      snoozePolicy
	shutdown    time.Duration // for running jobs to end by themselves
}

var production = timing{
	retry:       payonce.RetryPolicy{MaxElapsed: 5 * time.Minute},
	finrockRead: 2 * time.Second,
	snooze:      snoozePolicy{first: 10 * time.Second, longest: 15 * time.Minute, limit: 100}, // about a day
	shutdown:    15 * time.Second,
}

// jobTimeout lets payonce's own limits end a run, and Cancel's is at least twelve minutes.
// River's default, one minute, would cut short the proof that a transfer did not happen.
func (t timing) jobTimeout() time.Duration {
	return max(t.retry.MaxElapsed, 12*time.Minute) + time.Minute
}

// A service is what both kinds of job work with.
type service struct {
	db      *pgxpool.Pool
	knot    *payonce.Knot
	finrock *payonce.Finrock
	timing  timing
}

// countSnoozes reads the count that River keeps in a job's metadata.
func countSnoozes(metadata []byte) (int, error) {
	var counted struct{ Snoozes int }
	err := json.Unmarshal(metadata, &counted)
	return counted.Snoozes, err
}

// contextToSave lets a job save its result even in a shutdown. If the
// save fails, River runs the job again, and the journal answers.
func contextToSave(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
}

// serve works jobs until ctx ends, and returns once the running ones have saved their results.
func serve(ctx context.Context, db *pgxpool.Pool, journal payonce.Journal, creds credentials, t timing, log *slog.Logger) error {
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		BaseURL: creds.knotURL, Token: creds.knotToken, SolanaRPC: creds.solanaRPC,
		Journal: journal, Retry: t.retry, Poll: t.poll, Logger: log,
	})
	if err != nil {
		return err
	}
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		BaseURL: creds.finrockURL, APIKey: creds.finrockAPIKey, PrivateKey: creds.finrockKey,
		Journal: journal, Retry: t.retry, Poll: t.poll, Logger: log,
	})
	if err != nil {
		return err
	}

	s := service{db: db, knot: knot, finrock: finrock, timing: t}
	workers := river.NewWorkers()
	river.AddWorker(workers, &payWorker{service: s})
	river.AddWorker(workers, &cancelWorker{service: s})
	jobs, err := river.NewClient(riverpgxv5.New(db), &river.Config{
		Workers: workers,
		Queues: map[string]river.QueueConfig{
			byKnot: {MaxWorkers: 10}, cancelQueue(byKnot): {MaxWorkers: 10},
			byFinrock: {MaxWorkers: 10}, cancelQueue(byFinrock): {MaxWorkers: 10},
		},
		JobTimeout:           t.jobTimeout(),
		RescueStuckJobsAfter: t.jobTimeout() + time.Minute, // those of a replica that was killed
		SoftStopTimeout:      t.shutdown,
		Logger:               log,
	})
	if err != nil {
		return err
	}
	if err := jobs.Start(ctx); err != nil {
		return err
	}
	<-jobs.Stopped()
	return nil
}
