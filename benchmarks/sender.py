"""A sender that claims until nothing is left, noting each row in the table `sent`.

python benchmarks/sender.py URL PROGRAM ROWS_AT_A_TIME
"""

import sys
import time

import psycopg2

url, program, rows = sys.argv[1:]
connection = psycopg2.connect(url, application_name="uplift")
with connection.cursor() as cursor:
    while True:
        cursor.execute(
            "INSERT INTO sent SELECT customer_id FROM uplift.claim(%s, %s)", (program, int(rows))
        )
        if not cursor.rowcount:
            break
        print(cursor.rowcount, flush=True)
        time.sleep(0.02)  # Sending, before the commit.
        connection.commit()
