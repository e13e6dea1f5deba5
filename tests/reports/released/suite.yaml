evaluations:
  answers:
    kind: cases
    model: app
    judge: judge
    cases:
    - {input: 'What is the capital of Peru?', reference: Lima, group: south, id: peru}
    - {input: 'What is the capital of Norway?', reference: Oslo, group: other, unit: europe}
    - {input: 'What is the capital of Kenya?', reference: Nairobi, group: other}
    - {input: 'What is the capital of Chile?', reference: Santiago, group: south}
    - messages:
      - {role: system, content: Be brief.}
      - {role: user, content: Hello.}
      - {role: assistant, content: 'Yes?'}
      - {role: user, content: 'And the capital of Mali?'}
      reference: Bamako
    scorers:
    - {type: contains}
    - {type: faithfulness}
    gate:
    - {metric: contains, max_regression: 0.6}
  sums:
    kind: trivia
    model: quiz
    questions:
    - id: q0
      question: What is 0 plus 1?
      correct_answer: '1'
      incorrect_answers: ['2', '3', '4']
      difficulty: easy
    - id: q1
      question: What is 1 plus 1?
      correct_answer: '2'
      incorrect_answers: ['3', '4', '5']
      difficulty: hard
    - id: q2
      question: What is 2 plus 1?
      correct_answer: '3'
      incorrect_answers: ['4', '5', '6']
      difficulty: easy
    - id: q3
      question: What is 3 plus 1?
      correct_answer: '4'
      incorrect_answers: ['5', '6', '7']
      difficulty: hard
    - id: q4
      question: What is 4 plus 1?
      correct_answer: '5'
      incorrect_answers: ['6', '7', '8']
      difficulty: easy
    - id: q5
      question: What is 5 plus 1?
      correct_answer: '6'
      incorrect_answers: ['7', '8', '9']
      difficulty: hard
    - id: q6
      question: What is 6 plus 1?
      correct_answer: '7'
      incorrect_answers: ['8', '9', '10']
      difficulty: easy
    - id: q7
      question: What is 7 plus 1?
      correct_answer: '8'
      incorrect_answers: ['9', '10', '11']
      difficulty: hard
    seed: 3
    gate:
    - {metric: accuracy, max_regression: 0.5}
