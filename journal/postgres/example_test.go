package postgres_test

import (
	"context"
	"log"
	"os"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/payonce/payonce/journal/postgres"
)

func ExampleOpen() {
	ctx := context.Background()

	journal, err := postgres.Open(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer journal.Close()
}

func ExampleOpenPool() {
	ctx := context.Background()
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	journal, err := postgres.OpenPool(ctx, pool)
	if err != nil {
		log.Fatal(err)
	}
	log.Println("using", journal)
}
